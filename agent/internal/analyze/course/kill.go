package course

import (
	"slices"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const (
	// A run that dies this young never finished starting.
	startUpSeconds = 15
	// A leak takes this long at least. A rise of under two minutes that follows a far longer calm is a spike.
	leastLeakSeconds, longestBurstSeconds, burstShareOfLife = 12, 120, 0.2

	// Shares of the limit.
	stallShare   = 0.93 // from here on a program may stand still while the kernel looks for memory
	crowdedShare = 0.75 // usual use above this leaves no room for ordinary work
	tmpfsShare   = 0.5
	leakedShare  = 0.25
)

// Kill is what is known of one OOM kill.
type Kill struct {
	History    History // up to the kill
	AgeSeconds float64 // of the run at the kill; negative if unknown
	LimitBytes float64 // 0 if there was none
	// TmpfsBytes outlast the container, so they may be known even if it was never seen alive.
	TmpfsBytes float64
	// SitesLeak is set if the allocator has named a site that grows.
	SitesLeak bool
}

// Cause returns one of the causes of an agentv1.OOMKill, and the course that led to it.
func (k Kill) Cause() (string, Course) {
	c := Of(k.beforeStall())
	leaked := c.BytesPerSecond * c.RiseSeconds
	burst := c.RiseSeconds < leastLeakSeconds || c.RiseSeconds < min(longestBurstSeconds, burstShareOfLife*c.Seconds)
	// What grew must have got near the limit. A buffer that doubles does that from half of it.
	leak := c.BytesPerSecond > 0 && !burst && (leaked >= leakedShare*k.LimitBytes || c.HeldBytes+c.SwingBytes >= crowdedShare*k.LimitBytes)
	switch {
	case k.LimitBytes > 0 && (leak && c.InTmpfs || !leak && k.TmpfsBytes >= tmpfsShare*k.LimitBytes):
		return agentv1.CauseTmpfs, c
	case leak && k.AgeSeconds > startUpSeconds, k.SitesLeak && (!c.Known || c.HeldBytes >= crowdedShare*k.LimitBytes):
		return agentv1.CauseLeak, c
	case k.LimitBytes == 0:
		return agentv1.CauseNode, c
	case k.AgeSeconds >= 0 && k.AgeSeconds <= startUpSeconds:
		return agentv1.CauseLowLimit, c
	case !c.Known:
		return agentv1.CauseUnknown, c
	case c.Slowing || c.MedianBytes >= crowdedShare*k.LimitBytes:
		return agentv1.CauseLowLimit, c
	}
	return agentv1.CauseSpike, c
}

// beforeStall leaves out the last moments at the limit, where growth cannot go on. A run that spent
// much of its time there was not stalling.
func (k Kill) beforeStall() History {
	h := k.History
	first := slices.IndexFunc(h.Samples, func(s Sample) bool { return 1024*float64(s.HeldKib) >= stallShare*k.LimitBytes })
	if cut := (History{h.Started, h.Samples[:first+1]}); k.LimitBytes > 0 && first > 0 && cut.Span() > h.Span()/2 {
		return cut
	}
	return h
}
