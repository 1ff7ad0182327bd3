package cli

import (
	"fmt"
	"math"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/injector/contract"
)

// A goWatch is how long a Go program is watched. It is the flag --for, which sets both times.
type goWatch struct {
	least contract.Duration
	most  time.Duration // for a leak whose rate rests on few samples
}

const defaultGoWatch, longestGoWatch = 20 * time.Second, time.Minute

func watchFor(d time.Duration) goWatch { return goWatch{contract.Duration{Duration: d}, d} }

func (w *goWatch) String() string { return w.least.String() }
func (w *goWatch) Type() string   { return w.least.Type() }

func (w *goWatch) Set(text string) error {
	err := w.least.Set(text)
	w.most = w.least.Duration
	return err
}

// goesOnFor reports whether a leak is too rough after the least time. Go samples once in 512 KiB, so by then even
// 3 MB/s is known only to a tenth.
func (w *goWatch) goesOnFor(bytesPerSecond float64, liveBytes, liveBytesError uint64) bool {
	const preciseEnough = 0.05
	growth := bytesPerSecond * w.least.Seconds()
	return w.most > w.least.Duration && growth > 0 && float64(liveBytesError) > preciseEnough*math.Sqrt(float64(liveBytes)*growth)
}

func (w *goWatch) goingOn() string {
	return fmt.Sprintf("It grows, but its rate rests on few samples, so this watches for %s in all.", report.Duration(w.most.Seconds()))
}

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
	began, hasEnded := time.Now(), false
	lacks := func(watch time.Duration) bool {
		return err == nil && !hasEnded && found.Stats.UptimeSeconds < watch.Seconds() && time.Since(began) < watch
	}
	await := func(watch time.Duration) {
		for lacks(watch) {
			time.Sleep(askAgainEvery)
			var next *agentv1.Report
			next, err = t.container.Report(t.command.Context())
			// A leak that was found is worth more than an error, or the empty report of the container's next life.
			if len(found.GetLeaks().GetSites()) > 0 && (err != nil || next.GetStats().GetUptimeSeconds() < found.Stats.UptimeSeconds) {
				PrintNotes(t.command, "It ended, or stopped answering, while it was being watched.")
				hasEnded, err = true, nil
			} else {
				found = next
			}
		}
	}
	await(t.goWatch.least.Duration)
	if sites := found.GetLeaks().GetSites(); len(sites) > 0 && lacks(t.goWatch.most) &&
		t.goWatch.goesOnFor(sites[0].GrowthBytesPerSecond, sites[0].LiveBytes, sites[0].LiveBytesError) {
		PrintNotes(t.command, t.goWatch.goingOn())
		await(t.goWatch.most)
	}
	return found, err
}
