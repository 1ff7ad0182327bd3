package cli

import (
	"fmt"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/process"
)

const (
	sampleEvery = 100 * time.Millisecond
	// Summing a large tree's pages takes time, and holds up its calls of mmap. It gets this small a share.
	restFactor = 20
)

func (t processTarget) Why(watch time.Duration) (*agentv1.Report, error) {
	w, err := t.pid.Watch()
	if err != nil {
		return nil, err
	}
	subject := fmt.Sprintf("pid %d (%s)", t.pid, t.pid.Outline().Command)
	found, err := t.diagnose(w)
	if err == nil && lacksHistory(found, watch) {
		PrintNotes(t.command, "There is no history, so this watches for "+report.Duration(watch.Seconds())+".")
		alive, readGoAt := true, time.Now()
		for until, rest := time.Now().Add(watch), sampleEvery; alive && time.Now().Before(until); {
			time.Sleep(min(rest, time.Until(until)))
			began := time.Now()
			if began.Sub(readGoAt) >= readGoEvery {
				t.goHeaps.group.Read()
				readGoAt = began
			}
			alive, rest = w.Sample(), min(max(sampleEvery, restFactor*time.Since(began)), max(sampleEvery, watch/30))
		}
		if found, err = t.diagnose(w); err == nil && !alive {
			found.Diagnosis.Evidence = append(found.Diagnosis.Evidence, "It ended while it was being watched.")
		}
	}
	if err == nil {
		found.Diagnosis.Subject = subject
	}
	return found, err
}

func (t processTarget) diagnose(w *process.Watch) (*agentv1.Report, error) {
	t.members, _ = t.pid.Tree() // Memory can be judged even where stats cannot be read.
	return t.withGo(t.goHeaps, goWatch{}).report(true, &w.Account)
}
