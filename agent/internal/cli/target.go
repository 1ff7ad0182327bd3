package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/client"
)

// A Target is a process or a container.
type Target interface {
	// Report may leave out the sites unless they are asked for, since naming them takes time.
	Report(sites bool) (*agentv1.Report, error)
	// Profile returns a gzipped pprof file.
	Profile() ([]byte, error)
	// Usage returns a saved usage profile.
	Usage() ([]byte, error)
	// Prove and SaveSnapshot ask for a scan, and wait so long for it.
	Prove(wait time.Duration) (*agentv1.Report, error)
	SaveSnapshot(out io.Writer, wait time.Duration) error
}

// TargetFlags are kubectl's, and those that choose among a pod's containers.
type TargetFlags struct {
	*clusterFlags
	container string
	previous  bool
}

func addPodFlags(command *cobra.Command) *TargetFlags {
	f := &TargetFlags{clusterFlags: addClusterFlags(command)}
	command.Flags().StringVarP(&f.container, "container", "c", "", "the container's `NAME` (default the first that has the allocator)")
	complete(command, "container", f.fromCluster(listContainers))
	command.ValidArgsFunction = f.completePods
	return f
}

// AddTargetFlags gives a command the flags that go with a TARGET.
func AddTargetFlags(command *cobra.Command) *TargetFlags {
	f := addPodFlags(command)
	command.Flags().BoolVarP(&f.previous, "previous", "p", false, "report on the container as it last died, even if its pod is gone")
	f.addNodeFlag(command, "with --previous: ask only the node of this `NAME`")
	return f
}

// IsTarget tells a process id or pod/NAME from the name of a file.
func IsTarget(argument string) bool {
	argument = strings.TrimSpace(argument)
	_, notNumber := strconv.Atoi(argument)
	kind, _, hasKind := strings.Cut(argument, "/")
	return notNumber == nil || hasKind && isPodKind(kind)
}

func isPodKind(kind string) bool {
	return slices.Contains([]string{"pod", "pods", "po"}, strings.ToLower(kind))
}

// onTarget gives a command a TARGET argument.
func (f *TargetFlags) onTarget(command *cobra.Command, run func(Target) error) *cobra.Command {
	command.Long = strings.TrimSpace(command.Short + ". TARGET is a process id or pod/NAME.\n" + command.Long)
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if len(arguments) != 1 {
			return fmt.Errorf("%s needs one process id or pod, as in '%s 412' or '%[2]s pod/web-0'", command.Name(), command.CommandPath())
		}
		found, err := f.Resolve(command, arguments[0])
		if err != nil {
			return err
		}
		return run(found)
	}
	return command
}

// Resolve finds a target. A process is read now, so resolve it again for newer figures.
func (f *TargetFlags) Resolve(command *cobra.Command, argument string) (Target, error) {
	_, notNumber := strconv.Atoi(strings.TrimSpace(argument))
	if notNumber != nil && (strings.Contains(argument, "/") || isPlugin(command)) {
		found, err := f.findContainer(command, argument)
		return podTarget{command, found}, err
	}
	if notNumber != nil {
		return nil, fmt.Errorf("%q is not a process id; for a pod, write pod/NAME", argument)
	}
	if f.previous || f.container+f.node != "" {
		return nil, errors.New("--previous, --container and --node are for pods, not for a process id")
	}
	return readProcess(command, argument)
}

func (f *TargetFlags) findContainer(command *cobra.Command, argument string) (client.Container, error) {
	name, err := podName(argument)
	if err != nil {
		return client.Container{}, err
	}
	if f.node != "" && !f.previous {
		return client.Container{}, errors.New("--node needs --previous")
	}
	cluster, namespace, err := f.connect()
	if err != nil {
		return client.Container{}, err
	}
	found, unanswered, err := cluster.Find(command.Context(), client.Target{
		Namespace: namespace, Pod: name, Container: f.container, Previous: f.previous, Node: f.node,
	})
	warn(command, unanswered)
	return found, printable(err)
}

func podName(argument string) (string, error) {
	name := strings.TrimSpace(argument)
	if kind, rest, found := strings.Cut(name, "/"); found {
		if !isPodKind(kind) {
			return "", fmt.Errorf("%q is not a pod; write pod/NAME, and see the top command for a workload's pods", argument)
		}
		name = rest
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q is not the name of a pod", name)
	}
	return name, nil
}
