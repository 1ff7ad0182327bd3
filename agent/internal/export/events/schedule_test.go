package events

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func leaking(pod, site string) *agentv1.Container {
	return &agentv1.Container{
		Namespace: "default", Pod: pod, Container: "app", PodUid: "uid-of-" + pod, Node: "node-a",
		Leaks: &agentv1.LeakTotals{Sites: 1, LiveBytes: 3 << 20, GrowthBytesPerSecond: 2048, WorstSite: site},
	}
}

func dead(summary *agentv1.Container, reason string, at time.Time) *agentv1.Container {
	summary = proto.CloneOf(summary)
	summary.Ended = &agentv1.Ending{At: timestamppb.New(at), Reason: reason}
	return summary
}

func TestEventsAreWrittenWhenThereIsNewsAndNoMoreOften(t *testing.T) {
	web := leaking("web", "grow")
	everyFiveMinutes := []int{0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55}
	for name, c := range map[string]struct {
		at      func(reading int, now time.Time) *agentv1.Container
		minutes []int
	}{
		"healthy": {func(int, time.Time) *agentv1.Container { return &agentv1.Container{} }, nil},
		"steady":  {func(int, time.Time) *agentv1.Container { return web }, []int{0, 30}},
		"unnamed": {func(int, time.Time) *agentv1.Container { return leaking("web", "") }, []int{1, 31}},
		"flapping": {func(reading int, _ time.Time) *agentv1.Container {
			flapping := proto.CloneOf(web)
			flapping.Leaks.Sites = int32(1 - reading%2)
			return flapping
		}, []int{0, 30}},
		"a new site at each reading": {func(reading int, _ time.Time) *agentv1.Container { return leaking("web", fmt.Sprint(reading)) }, everyFiveMinutes},
		"dying at each reading":      {func(_ int, now time.Time) *agentv1.Container { return dead(web, "OOMKilled", now) }, everyFiveMinutes},
		"dead once":                  {func(int, time.Time) *agentv1.Container { return dead(web, "OOMKilled", start) }, []int{0}},
		"dead long ago":              {func(int, time.Time) *agentv1.Container { return dead(web, "OOMKilled", start.Add(-time.Hour)) }, nil},
		"deleted":                    {func(int, time.Time) *agentv1.Container { return dead(web, agentv1.EndedPodDeleted, start) }, nil},
	} {
		s := schedule{}
		var minutes []int
		for reading := range 360 {
			now := start.Add(time.Duration(reading) * 10 * time.Second)
			for _, due := range s.due([]*agentv1.Container{c.at(reading, now)}, now) {
				due.record(now, true)
				minutes = append(minutes, reading/6)
			}
		}
		if !slices.Equal(minutes, c.minutes) {
			t.Errorf("%s: written in minutes %v, want %v", name, minutes, c.minutes)
		}
		if s.due(nil, start.Add(2*time.Hour)); len(s) > 0 {
			t.Errorf("%s: still remembered an hour after it went", name)
		}
	}
}
