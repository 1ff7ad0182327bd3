package agentv1

import (
	"cmp"
	"math"
	"slices"
)

// StateUninjected is the State of a Container whose pod did not opt in.
const StateUninjected = "uninjected"

// The verdicts of a Diagnosis.
const (
	VerdictLeaking = "leaking"
	VerdictGrowing = "growing"
	VerdictSpiking = "spiking"
	VerdictTight   = "tight"
	VerdictSteady  = "steady"
	VerdictUnknown = "unknown"
)

// Verdicts lists them all, worst first.
var Verdicts = []string{VerdictLeaking, VerdictGrowing, VerdictSpiking, VerdictTight, VerdictSteady, VerdictUnknown}

// The causes of an OOMKill.
const (
	CauseLeak     = "leak"
	CauseSpike    = "spike"
	CauseLowLimit = "low_limit"
	CauseTmpfs    = "tmpfs"
	CauseNode     = "node"
	CauseUnknown  = "unknown"
)

// HeldBytes is what the kernel cannot drop to make room, so it is what a limit must cover.
func (s *MemorySplit) HeldBytes() uint64 {
	return s.GetAnonymousBytes() + s.GetTmpfsBytes() + s.GetKernelBytes()
}

// Kinds lists the kinds of memory that are known, by the names that metrics give them.
func (s *MemorySplit) Kinds() []Part {
	if s == nil {
		return nil
	}
	kinds := []Part{{"anonymous", s.AnonymousBytes}, {"page_cache", s.PageCacheBytes}, {"tmpfs", s.TmpfsBytes}}
	if s.KernelBytes != nil {
		kinds = append(kinds, Part{"kernel", *s.KernelBytes})
	}
	return kinds
}

// WasOOMKilled is true of a dead container that an OOM kill ended.
func (c *Container) WasOOMKilled() bool { return c.GetEnded().GetReason() == EndedOOMKilled }

// WorstFirst puts the dead that were OOM-killed first, and then the last to die. Of the living, it puts
// first those that will run out of memory soonest, and then goes by their verdicts.
func WorstFirst(a, b *Container) int {
	spared := func(c *Container) int {
		if c.WasOOMKilled() {
			return 0
		}
		return 1
	}
	left := func(c *Container) float64 {
		return *cmp.Or(cmp.Or(c.Forecast, &Forecast{}).ExhaustionSeconds, new(math.Inf(1)))
	}
	verdict := func(c *Container) int { return slices.Index(Verdicts, cmp.Or(c.Verdict, VerdictUnknown)) }
	return cmp.Or(
		spared(a)-spared(b),
		b.Ended.GetAt().AsTime().Compare(a.Ended.GetAt().AsTime()),
		cmp.Compare(left(a), left(b)),
		verdict(a)-verdict(b),
		cmp.Compare(b.GrowthBytesPerSecond(), a.GrowthBytesPerSecond()),
		cmp.Compare(b.Leaks.GetLiveBytes(), a.Leaks.GetLiveBytes()),
		cmp.Compare(b.UsedBytes(), a.UsedBytes()),
		cmp.Compare(a.Key().String(), b.Key().String()),
	)
}

// GrowthBytesPerSecond is that of the leaks or, if none grows, of memory as a whole.
func (c *Container) GrowthBytesPerSecond() float64 {
	return cmp.Or(c.GetLeaks().GetGrowthBytesPerSecond(), c.GetForecast().GetGrowthBytesPerSecond())
}

// UsedBytes leaves out page cache, if that is known.
func (c *Container) UsedBytes() uint64 {
	return cmp.Or(c.GetSplit().HeldBytes(), c.GetMemory().GetTotalBytes())
}
