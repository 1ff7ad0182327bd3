package cli

import (
	"fmt"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

const defaultGoWatch = 20 * time.Second

// askForGo has the agent read the Go heaps of a container that did not opt in, and reports whether it has any.
// A caller who may not ask, or an agent that cannot, leaves the answer as it would have been.
func (t podTarget) askForGo() bool {
	if t.container.Ended != nil {
		return false
	}
	processes, err := t.container.ReadGoHeaps(t.command.Context())
	if err != nil || processes == 0 {
		return false
	}
	PrintNotes(t.command, fmt.Sprintf("The agent reads its Go heap for the next %s.", report.Duration(agentv1.GoHeapsAreReadFor.Seconds())))
	return true
}

// withGo returns a report of such a container once its Go heap has a history, and any other as it is.
func (t podTarget) withGo(found *agentv1.Report) (_ *agentv1.Report, err error) {
	if state := found.Summary.GetState(); state != agentv1.StateUninjected && state != "skipped" || !t.askForGo() {
		return found, nil
	}
	for until := time.Now().Add(t.goWatch); err == nil && found.Stats.UptimeSeconds < t.goWatch.Seconds() && time.Now().Before(until); {
		time.Sleep(askAgainEvery)
		found, err = t.container.Report(t.command.Context())
	}
	return found, err
}
