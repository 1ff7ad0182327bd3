package daemon

import (
	"errors"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

// Looking into processes means listing all of the node's, so it is done on every pass only while a
// container is young enough to be running its start-up script.
const (
	youth         = time.Minute
	inspectPeriod = time.Minute
)

var errNoStatsVolume = errors.New("the pod has no stats volume")

// A containerReading is one container at one moment. It does not change once published.
type containerReading struct {
	evidence
	report  *agentv1.Report
	tracker *tracker // the same in all readings of the container
	// everReported keeps the counters alive while the container restarts.
	everReported bool

	id                   string
	firstSeen, inspected time.Time
}

func (c *containerReading) needsInspection(container discover.Container, fullPass bool) bool {
	if container.ID == "" || !container.Injected() {
		return false
	}
	if c == nil || c.id != container.ID {
		return true
	}
	return fullPass && (time.Since(c.firstSeen) < youth || c.readable == 0 && time.Since(c.inspected) > inspectPeriod)
}

// following starts the next reading with what is still true of the last one.
func (c *containerReading) following(container discover.Container) *containerReading {
	next := &containerReading{evidence: evidence{life: container.Life, leftAlone: leftAlone(container)}, id: container.ID, firstSeen: time.Now()}
	if c == nil {
		return next
	}
	next.everReported = c.everReported
	if c.id == container.ID {
		next.firstSeen, next.inspected, next.preload = c.firstSeen, c.inspected, c.preload
	}
	return next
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
	case errors.Is(err, abi.ErrCorrupt), errors.Is(err, abi.ErrTruncated):
		return "corrupt"
	case errors.Is(err, abi.ErrNewerVersion):
		return "newer_version"
	}
	return "io_error"
}
