package usage

import "time"

// TimelineStep is the time that one point of a site's timeline covers, if its allocations were recorded.
func (p *Profile) TimelineStep() time.Duration {
	return newSteps(p.Duration, min(p.Resolution.GroupGap, maxDuration)).width
}
