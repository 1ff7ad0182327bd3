package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/client"
)

// A podTarget is a container, as its node's agent knows it.
type podTarget struct {
	command   *cobra.Command
	container client.Container
	replicas  []client.Container // the same container in its workload's other pods, if the user named those
	goWatch   goWatch
}

func (t podTarget) Report(sites bool) (*agentv1.Report, error) {
	t.introduce()
	found, err := t.container.Report(t.command.Context())
	if err == nil && sites {
		found, err = t.withGo(found)
	}
	return found, printable(err)
}

func (t podTarget) introduce() {
	switch c := t.container; {
	case c.Ended != nil:
		PrintNotes(t.command, fmt.Sprintf("Container %s of pod %s ended on node %s at %s: %s.",
			c.Container, c.Pod, c.Agent.Node, c.Ended.At.AsTime().Local().Format(time.RFC3339), c.Ended.Reason))
	case c.LastDeath != "":
		PrintNotes(t.command, fmt.Sprintf("Container %s has died before (%s); --previous reports on that.", c.Container, c.LastDeath))
	}
}

func (t podTarget) Profile() ([]byte, error) {
	t.introduce()
	file, err := t.container.Profile(t.command.Context())
	if err != nil && t.askForGo() {
		file, err = t.container.Profile(t.command.Context())
	}
	return file, printable(err)
}

func (t podTarget) Usage() ([]byte, error) {
	if t.container.Ended != nil {
		return nil, errors.New("a dead container leaves no usage profile; leaks, stats and profile take --previous")
	}
	file, err := t.container.Usage(t.command.Context())
	return file, printable(err)
}

var errDeadScan = errors.New("a dead container cannot be scanned; 'leaks --previous' shows its last proof, if it had one")

func (t podTarget) Prove(wait time.Duration) (*agentv1.Report, error) {
	if t.container.Ended != nil {
		return nil, errDeadScan
	}
	found, err := t.container.Prove(t.command.Context(), wait)
	return found, printable(err)
}

func (t podTarget) SaveSnapshot(out io.Writer, wait time.Duration) error {
	if t.container.Ended != nil {
		return errDeadScan
	}
	return printable(t.container.Snapshot(t.command.Context(), out, wait))
}
