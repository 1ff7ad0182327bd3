package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/client"
	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/report"
)

// A podTarget is a container, as its node's agent knows it.
type podTarget struct {
	command   *cobra.Command
	container client.Container
}

func (t podTarget) report() (*insight.Report, error) {
	t.introduce()
	found, err := t.container.Report(t.command.Context())
	if err != nil {
		return nil, printable(err)
	}
	// Tables print these as they are, since the local agent's own words need no escaping.
	for _, text := range []*string{&found.Stats.Note, &found.Stats.Mode, &found.Stats.SpillCause} {
		*text = report.Printable(*text)
	}
	return found, nil
}

func (t podTarget) introduce() {
	switch c := t.container; {
	case c.Ended != nil:
		printNotes(t.command, fmt.Sprintf("Container %s of pod %s ended on node %s at %s: %s.",
			c.Container, c.Pod, c.Agent.Node, c.Ended.At.Local().Format(time.RFC3339), c.Ended.Reason))
	case c.LastDeath != "":
		printNotes(t.command, fmt.Sprintf("Container %s has died before (%s); --previous reports on that.", c.Container, c.LastDeath))
	}
}

func (t podTarget) Stats() (*report.Stats, error) {
	found, err := t.report()
	if err != nil {
		return nil, err
	}
	return found.Stats, nil
}

func (t podTarget) Leaks() (*report.Leaks, error) {
	found, err := t.report()
	if err != nil {
		return nil, err
	}
	printNotes(t.command, found.Notes...)
	return found.Leaks, nil
}

func (t podTarget) Profile() ([]byte, error) {
	t.introduce()
	file, err := t.container.Profile(t.command.Context())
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

func (t podTarget) Prove(wait time.Duration) (*report.Leaks, error) {
	if t.container.Ended != nil {
		return nil, errDeadScan
	}
	found, err := t.container.Prove(t.command.Context(), wait)
	if err != nil {
		return nil, printable(err)
	}
	printNotes(t.command, found.Notes...)
	return found.Leaks, nil
}

func (t podTarget) SaveSnapshot(out io.Writer, wait time.Duration) error {
	if t.container.Ended != nil {
		return errDeadScan
	}
	return printable(t.container.Snapshot(t.command.Context(), out, wait))
}
