package usage

import (
	"cmp"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

const maxTimelinePoints = 256

// steps divides a run into at most maxTimelinePoints.
type steps struct{ run, width time.Duration }

// newSteps keeps to a power of two, so that no interval lies across two steps.
func newSteps(run, interval time.Duration) steps {
	width := time.Duration(1)
	for width < interval || run/width >= maxTimelinePoints {
		width *= 2
	}
	return steps{run, width}
}

// timeline also returns the most that was live at the end of any interval.
func (s steps) timeline(intervals []abi.UsageInterval) (points []Point, peak uint64) {
	slices.SortFunc(intervals, func(a, b abi.UsageInterval) int { return cmp.Compare(a.StartNs, b.StartNs) })
	var live, allocated float64
	width := uint64(s.width)
	for i, interval := range intervals {
		live += interval.AllocatedBytes - interval.FreedBytes
		allocated += interval.AllocatedBytes
		last, step := i == len(intervals)-1, interval.StartNs/width
		if last || intervals[i+1].StartNs != interval.StartNs {
			peak = max(peak, wholeBytes(live))
		}
		if last || intervals[i+1].StartNs/width != step {
			points = append(points, Point{min(time.Duration((step+1)*width), s.run), wholeBytes(live), wholeBytes(allocated)})
			allocated = 0
		}
	}
	return points, peak
}

// traffic adds up what all sites allocated and freed in each interval.
func traffic(sites []*draft) (sums []abi.UsageInterval) {
	places := map[uint64]int{}
	for _, site := range sites {
		for i := range site.intervals {
			interval := &site.intervals[i]
			at, known := places[interval.StartNs]
			if !known {
				at, places[interval.StartNs] = len(sums), len(sums)
				sums = append(sums, abi.UsageInterval{StartNs: interval.StartNs})
			}
			sums[at].AllocatedBytes += interval.AllocatedBytes
			sums[at].FreedBytes += interval.FreedBytes
		}
	}
	return sums
}

// history turns one of a snapshot's histories into a timeline that ends with the run.
func history(s *abi.Snapshot, kib *[abi.HistoryLevels][abi.HistoryPoints]uint32, liveBytes uint64, run time.Duration) []Point {
	points := []Point{{At: run, LiveBytes: liveBytes}}
	for level, times := range s.Clock.UptimeMs {
		for i, uptimeMs := range times {
			if age := milliseconds(s.Totals.UptimeMs - uptimeMs); uptimeMs > 0 && uptimeMs < s.Totals.UptimeMs && age <= run {
				points = append(points, Point{At: run - age, LiveBytes: uint64(kib[level][i]) * 1024})
			}
		}
	}
	slices.SortStableFunc(points, func(a, b Point) int { return cmp.Compare(a.At, b.At) })
	return slices.CompactFunc(points, func(a, b Point) bool { return a.At == b.At })
}

func addTimelines(timelines [][]Point) (sum []Point) {
	// Each point becomes its change, which may wrap around.
	var changes []Point
	for _, timeline := range timelines {
		var before uint64
		for _, point := range timeline {
			changes, before = append(changes, Point{At: point.At, LiveBytes: point.LiveBytes - before}), point.LiveBytes
		}
	}
	slices.SortFunc(changes, func(a, b Point) int { return cmp.Compare(a.At, b.At) })
	var live uint64
	for i, change := range changes {
		if live += change.LiveBytes; i == len(changes)-1 || changes[i+1].At != change.At {
			sum = append(sum, Point{At: change.At, LiveBytes: live})
		}
	}
	if len(sum) <= maxTimelinePoints {
		return sum
	}
	for i := range maxTimelinePoints {
		sum[i] = sum[(i+1)*len(sum)/maxTimelinePoints-1]
	}
	return sum[:maxTimelinePoints]
}

// byteNs is the area under a history, which is taken to run straight from each point to the next.
func byteNs(history []Point) (area float64) {
	for i := 1; i < len(history); i++ {
		from, to := history[i-1], history[i]
		area += (float64(from.LiveBytes) + float64(to.LiveBytes)) / 2 * float64(to.At-from.At)
	}
	return area
}
