package daemon

import (
	"errors"
	"strconv"
	"time"

	"oakum.io/oakum/agent/internal/discover"
	"oakum.io/oakum/agent/internal/export"
	"oakum.io/oakum/agent/internal/shm"
	"oakum.io/oakum/agent/internal/statsdir"
)

// Looking into processes means listing all of the node's, so it is done on every pass only while a
// container is young enough to be running its start-up script.
const (
	youth         = time.Minute
	inspectPeriod = time.Minute
)

var errNoStatsVolume = errors.New("the pod has no stats volume")

// A containerReading is one injected container at one moment. It does not change once published.
type containerReading struct {
	evidence
	processes []export.Process
	// everReported keeps the counters alive while the container restarts.
	everReported bool

	id                   string
	firstSeen, inspected time.Time
}

func (c *containerReading) needsInspection(container discover.Container) bool {
	if container.ID == "" || container.Skipped != "" {
		return false
	}
	if c == nil || c.id != container.ID {
		return true
	}
	return c.readable == 0 && (time.Since(c.firstSeen) < youth || time.Since(c.inspected) > inspectPeriod)
}

// following starts the next reading with what is still true of the last one.
func (c *containerReading) following(container discover.Container) *containerReading {
	next := &containerReading{evidence: evidence{life: container.Life}, id: container.ID, firstSeen: time.Now()}
	if c == nil {
		return next
	}
	next.everReported = c.everReported
	if c.id == container.ID {
		next.firstSeen, next.inspected, next.preload = c.firstSeen, c.inspected, c.preload
	}
	return next
}

func (c *containerReading) readStats(pod *discover.Pod, container string, budget *statsdir.Budget, refused func(reason string)) {
	dir, err := openStats(pod, container)
	if err != nil {
		c.dirErr = err
		return
	}
	defer dir.Close()
	c.dirErr = dir.VisitLive(budget, func(segment statsdir.Segment) {
		if segment.Err != nil {
			refused(refusal(segment.Err))
		}
		c.add(segment)
	})
	if c.readable == 0 {
		c.markers = dir.Markers()
	}
}

func (c *containerReading) add(segment statsdir.Segment) {
	switch {
	case errors.Is(segment.Err, statsdir.ErrNotPlain):
		return // No process stands behind it.
	case segment.Err != nil:
		c.unreadable++
		c.processes = append(c.processes, export.Process{ID: segment.Name})
	default:
		c.readable++
		// After exec, a process starts a new segment under the old name.
		id := segment.Name + "@" + strconv.FormatUint(segment.Snapshot.Header.StartedUnixMs, 10)
		c.processes = append(c.processes, export.Process{ID: id, Reading: export.Summarize(segment.Snapshot, nil)})
	}
	c.everReported = true
}

func openStats(pod *discover.Pod, container string) (*statsdir.Dir, error) {
	if pod.StatsVolume == "" {
		return nil, errNoStatsVolume
	}
	return statsdir.Open(pod.StatsVolume, container)
}

var refusals = []string{"not_plain_file", "corrupt", "newer_version", "io_error"}

func refusal(err error) string {
	switch {
	case errors.Is(err, statsdir.ErrNotPlain):
		return "not_plain_file"
	case errors.Is(err, shm.ErrCorrupt), errors.Is(err, shm.ErrTruncated):
		return "corrupt"
	case errors.Is(err, shm.ErrNewerVersion):
		return "newer_version"
	}
	return "io_error"
}
