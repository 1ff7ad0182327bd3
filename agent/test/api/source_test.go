package api

import (
	"bytes"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/internal/wire"
)

const (
	liveBytes = 64 << 20
	// It would clear a terminal, and is not UTF-8.
	hostileName = "grow\x1b[2J\n\t\xff"
)

// A source knows a fixed list of containers, and reads them all the time.
type source struct {
	insight.Source
	summaries []insight.Summary
}

func alive(pod *corev1.Pod, growth float64) insight.Summary {
	summary := insight.Summary{
		Key: insight.Key{Namespace: pod.Namespace, Pod: pod.Name, Container: "app"}, PodUID: string(pod.UID), Node: pod.Spec.NodeName,
		State: "active", Processes: 1, Taken: time.Now(), LiveBytes: liveBytes, Memory: analyze.Split{TotalBytes: liveBytes},
	}
	if growth > 0 {
		summary.Leaks = insight.LeakTotals{Sites: 1, LiveBytes: liveBytes, GrowthBytesPerSecond: growth, WorstSite: hostileName}
		summary.Forecast.ExhaustionSeconds = new(300.0)
	}
	return summary
}

func dead(pod *corev1.Pod) insight.Summary {
	summary := alive(pod, 1)
	summary.State, summary.Ended = insight.StateEnded, &insight.Ending{At: time.Now(), Reason: "OOMKilled"}
	return summary
}

func (s source) Ready() bool                  { return true }
func (s source) Summaries() []insight.Summary { return s.summaries }

func (s source) WithoutFormer(_ context.Context, summaries []insight.Summary) ([]insight.Summary, error) {
	return summaries, nil
}

func (s source) Readings(ctx context.Context) <-chan struct{} {
	readings := make(chan struct{})
	go func() {
		defer close(readings)
		for ctx.Err() == nil {
			time.Sleep(100 * time.Millisecond)
			select {
			case readings <- struct{}{}:
			default:
			}
		}
	}()
	return readings
}

// Report's one site is in POD-STATE.c.
func (s source) Report(_ context.Context, key insight.Key, previous bool) (*insight.Report, error) {
	for _, summary := range s.summaries {
		if summary.Key == key && (summary.Ended != nil) == previous {
			frame := report.Frame{Function: hostileName, File: key.Pod + "-" + summary.State + ".c", Line: 12}
			return &insight.Report{
				Summary: summary, Stats: &report.Stats{Active: true, LiveBytes: liveBytes, Mode: hostileName}, Notes: []string{hostileName},
				Leaks: &report.Leaks{Sites: []report.Site{{Stack: []report.Frame{frame}, LiveBytes: liveBytes}}},
			}, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", key, insight.ErrNotFound)
}

func (s source) Profile(ctx context.Context, key insight.Key, previous bool) ([]byte, error) {
	if _, err := s.Report(ctx, key, previous); err != nil {
		return nil, err
	}
	return heapOf(key, abi.SiteLifetime{Measured: abi.LifetimeImmortal})
}

func (s source) ProfileWithoutLifetimes(_ context.Context, key insight.Key) ([]byte, error) {
	return heapOf(key)
}

func heapOf(key insight.Key, survey ...abi.SiteLifetime) ([]byte, error) {
	var file bytes.Buffer
	err := pprof.Write(&file, pprof.Process{
		Snapshot: &abi.Snapshot{Sites: []abi.Site{{LiveBytes: liveBytes}}, Survey: survey},
		Frames:   [][]symbolize.Frame{{{Function: "in_" + key.Pod}}, {{Function: "surveyed", Offset: 1}}}[:1+len(survey)],
	})
	return file.Bytes(), err
}

func trace(_ context.Context, key insight.Key, duration time.Duration) (*wire.Growth, error) {
	stack := wire.GrowthStack{Call: "brk", Bytes: liveBytes, Stack: []report.Frame{{Function: hostileName, File: key.Pod + ".c", Line: 7}}}
	return &wire.Growth{DurationSeconds: duration.Seconds(), Stacks: []wire.GrowthStack{stack}}, nil
}
