package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/client"
)

// A Target is a process or a container.
type Target interface {
	// Report may leave out the sites unless they are asked for, since naming them takes time.
	Report(sites bool) (*agentv1.Report, error)
	// Why returns a report with a Diagnosis. If there is no history, it watches for so long first.
	Why(watch time.Duration) (*agentv1.Report, error)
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
	container, selector string
	previous            bool
	// withoutAllocator is set for a command that can answer for any process.
	withoutAllocator bool
	goWatch          goWatch
	goHeaps          *goHeaps // nil until a process is read
}

func addPodFlags(command *cobra.Command) *TargetFlags {
	f := &TargetFlags{clusterFlags: addClusterFlags(command), goWatch: watchFor(defaultGoWatch)}
	command.Flags().StringVarP(&f.container, "container", "c", "", "the container's `NAME` (default the first that has the allocator)")
	complete(command, "container", f.fromCluster(listContainers))
	command.Flags().StringVarP(&f.selector, "selector", "l", "", "instead of a TARGET, take the worst pod that matches a `SELECTOR`, such as app=web")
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

// IsTarget tells a process id, a pod or a workload from the name of a file. "" stands for a selector.
func IsTarget(argument string) bool {
	argument = strings.TrimSpace(argument)
	_, notNumber := strconv.Atoi(argument)
	typed, _, hasKind := strings.Cut(argument, "/")
	_, noFile := os.Stat(argument) // A folder may well be called deploy or jobs.
	return argument == "" || notNumber == nil || hasKind && (kindOf(typed) == podKind || kindOf(typed) != "" && noFile != nil)
}

// argument returns the one TARGET, or "" if a selector stands in for it.
func (f *TargetFlags) argument(arguments []string) (argument string, given bool) {
	if f.selector != "" || len(arguments) != 1 {
		return "", f.selector != "" && len(arguments) == 0
	}
	return arguments[0], true
}

// onTarget gives a command a TARGET argument.
func (f *TargetFlags) onTarget(command *cobra.Command, run func(Target) error) *cobra.Command {
	command.Long = strings.TrimSpace(command.Short + ". TARGET is a process id, pod/NAME, or a workload such as deploy/NAME.\n" + command.Long)
	command.RunE = func(command *cobra.Command, arguments []string) error {
		argument, given := f.argument(arguments)
		if !given {
			return fmt.Errorf("%s needs one process id or pod, as in '%s 412' or '%[2]s pod/web-0'", command.Name(), command.CommandPath())
		}
		found, err := f.Resolve(command, argument)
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
	if notNumber != nil && (strings.Contains(argument, "/") || isPlugin(command) || f.selector != "") {
		return f.findPod(command, argument)
	}
	if notNumber != nil {
		return nil, fmt.Errorf("%q is not a process id; for a pod, write pod/NAME", argument)
	}
	if f.previous || f.container+f.node != "" {
		return nil, errors.New("--previous, --container and --node are for pods, not for a process id")
	}
	return f.readProcess(command, argument)
}

func (f *TargetFlags) findPod(command *cobra.Command, argument string) (t podTarget, err error) {
	var kind, name string
	if f.selector == "" {
		if kind, name, err = parseObject(argument); err != nil {
			return t, err
		}
	}
	if f.node != "" && !f.previous {
		return t, errors.New("--node needs --previous")
	}
	cluster, namespace, err := f.connect()
	if err != nil {
		return t, err
	}
	found := make([]client.Container, 1)
	var unanswered []error
	if kind == podKind {
		found[0], unanswered, err = cluster.Find(command.Context(), client.Target{
			Namespace: namespace, Pod: name, Container: f.container, Previous: f.previous, Node: f.node,
		})
	} else {
		found, unanswered, err = cluster.FindWorst(command.Context(), client.Pods{
			Scope: client.Scope{Namespace: namespace, Selector: f.selector, Node: f.node, Previous: f.previous},
			Kind:  kind, Name: name, Container: f.container, PreferStats: !f.withoutAllocator,
		})
	}
	if warn(command, unanswered); err != nil {
		return t, printable(err)
	}
	if kind != podKind {
		PrintNotes(command, fmt.Sprintf("This is container %s of pod %s, the worst off of %d.", found[0].Container, found[0].Pod, len(found)))
	}
	return podTarget{command, found[0], found[1:], f.goWatch}, nil
}
