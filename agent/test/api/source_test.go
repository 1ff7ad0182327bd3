package api

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	liveBytes = 64 << 20
	// It would clear a terminal, and is not UTF-8.
	hostileName = "grow\x1b[2J\n\t\xff"
)

// A source knows a fixed list of containers, and reads them all the time.
type source struct {
	addon.Source
	summaries []*agentv1.Container
}

func alive(pod *corev1.Pod, growth float64) *agentv1.Container {
	summary := &agentv1.Container{
		Namespace: pod.Namespace, Pod: pod.Name, Container: "app", PodUid: string(pod.UID), Node: pod.Spec.NodeName,
		Workload: pod.Namespace, WorkloadKind: "Deployment",
		State: "active", Processes: 1, Taken: timestamppb.Now(), LiveBytes: liveBytes, Memory: &agentv1.Memory{TotalBytes: liveBytes},
	}
	if growth > 0 {
		summary.Leaks = &agentv1.LeakTotals{Sites: 1, LiveBytes: liveBytes, GrowthBytesPerSecond: growth, WorstSite: hostileName}
		summary.Forecast = &agentv1.Forecast{ExhaustionSeconds: new(300.0)}
	}
	return summary
}

func dead(pod *corev1.Pod) *agentv1.Container {
	summary := alive(pod, 1)
	summary.State, summary.Ended = agentv1.StateEnded, &agentv1.Ending{At: timestamppb.Now(), Reason: "OOMKilled"}
	return summary
}

func (s source) Ready() bool                     { return true }
func (s source) Summaries() []*agentv1.Container { return s.summaries }

func (s source) ReadGoHeaps(context.Context, agentv1.Key) (int, error) { return 0, nil }

func (s source) WithoutFormer(_ context.Context, summaries []*agentv1.Container) ([]*agentv1.Container, error) {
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
func (s source) Report(_ context.Context, key agentv1.Key, previous bool) (*agentv1.Report, error) {
	for _, summary := range s.summaries {
		if summary.Key() == key && (summary.Ended != nil) == previous {
			frame := &agentv1.Frame{Function: hostileName, File: key.Pod + "-" + summary.State + ".c", Line: 12}
			return &agentv1.Report{
				Summary: summary, Stats: &agentv1.Stats{Active: true, LiveBytes: liveBytes, Mode: hostileName}, Notes: []string{hostileName},
				Leaks: &agentv1.Leaks{Sites: []*agentv1.Site{{Stack: []*agentv1.Frame{frame}, LiveBytes: liveBytes}}},
			}, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", key, report.ErrNotFound)
}

func (s source) Profile(ctx context.Context, key agentv1.Key, previous bool) ([]byte, error) {
	if _, err := s.Report(ctx, key, previous); err != nil {
		return nil, err
	}
	return heapOf(key, abi.SiteLifetime{Measured: abi.LifetimeImmortal})
}

func (s source) ProfileWithoutLifetimes(_ context.Context, key agentv1.Key) ([]byte, error) {
	return heapOf(key)
}

func heapOf(key agentv1.Key, survey ...abi.SiteLifetime) ([]byte, error) {
	var file bytes.Buffer
	err := pprof.Write(&file, pprof.Process{
		Snapshot: &abi.Snapshot{Sites: []abi.Site{{LiveBytes: liveBytes}}, Survey: survey},
		Frames:   [][]symbolize.Frame{{{Function: "in_" + key.Pod}}, {{Function: "surveyed", Offset: 1}}}[:1+len(survey)],
	})
	return file.Bytes(), err
}

func trace(_ context.Context, key agentv1.Key, duration time.Duration) (*agentv1.Growth, error) {
	stack := &agentv1.GrowthStack{Call: "brk", Bytes: liveBytes, Stack: []*agentv1.Frame{{Function: hostileName, File: key.Pod + ".c", Line: 7}}}
	return &agentv1.Growth{DurationSeconds: duration.Seconds(), Stacks: []*agentv1.GrowthStack{stack}}, nil
}
