package trace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/source/trace/bpftrace"
)

// The kinds of watch.bt.
const (
	anonymousFault = iota
	fileFault
	majorFault
	retriedFault
	untimedFault
)

var faultKinds = [...]string{anonymousFault: "anonymous", fileFault: "file", majorFault: "major"}

// A new container runs for a while before the agent learns of it.
const awaitContainerFor = 2 * time.Minute

type counts struct {
	faults, nanoseconds [len(faultKinds)]uint64
	kills               uint64
}

func (c *counts) add(more counts) {
	for kind := range faultKinds {
		c.faults[kind] += more.faults[kind]
		c.nanoseconds[kind] += more.nanoseconds[kind]
	}
	c.kills += more.kills
}

type unclaimed struct {
	counts
	since time.Time
}

// A watcher reads one run of watch.bt.
type watcher struct {
	tracer  *Tracer
	source  addon.Source
	cgroups cgroupIndex
	pending map[string]*unclaimed // by container id
}

func (t *Tracer) newWatcher(source addon.Source) *watcher {
	return &watcher{t, source, cgroupIndex{root: t.config.Cgroups, entries: map[uint64]cgroupEntry{}}, map[string]*unclaimed{}}
}

// watch returns only with an error.
func (t *Tracer) watch(ctx context.Context, source addon.Source) error {
	if err := t.config.check(); err != nil {
		return err
	}
	w := t.newWatcher(source)
	if err := t.config.run(ctx, job{program: bpftrace.Watch, ringPages: 8, silence: longestSilence}, w.handle); err != nil {
		return err
	}
	return errors.New("bpftrace ended by itself")
}

func (w *watcher) handle(m message) error {
	if m.Type == "stats" {
		return w.countFaults(m.Data)
	}
	switch word, rest := m.printed(); word {
	case "oom":
		var cgroup uint64
		if err := scanNumbers(rest, " ", &cgroup); err != nil {
			return err
		}
		w.countsOf(cgroup).kills++
	case "tick":
		w.tracer.series.claim(w.source.Summaries(), w.pending)
		maps.DeleteFunc(w.pending, func(_ string, waiting *unclaimed) bool { return time.Since(waiting.since) > awaitContainerFor })
		w.tracer.state.Store(running)
	}
	return nil
}

func (w *watcher) countFaults(data []byte) error {
	var tables map[string]map[string]struct{ Count, Total uint64 }
	if err := json.Unmarshal(data, &tables); err != nil {
		return fmt.Errorf("reading bpftrace's page faults: %w", err)
	}
	for _, entries := range tables {
		for key, faults := range entries {
			var cgroup, kind uint64
			if err := scanNumbers(key, ",", &cgroup, &kind); err != nil {
				return err
			}
			switch c := w.countsOf(cgroup); kind {
			case anonymousFault, fileFault, majorFault:
				c.faults[kind] += faults.Count
				c.nanoseconds[kind] += faults.Total
			case retriedFault: // Its second try is what is counted.
				c.nanoseconds[majorFault] += faults.Total
			case untimedFault:
				w.tracer.series.untimed.Add(faults.Count)
			}
		}
	}
	return nil
}

func (w *watcher) countsOf(cgroup uint64) *counts {
	container := w.cgroups.container(cgroup)
	if container == "" {
		return new(counts)
	}
	if w.pending[container] == nil {
		w.pending[container] = &unclaimed{since: time.Now()}
	}
	return &w.pending[container].counts
}
