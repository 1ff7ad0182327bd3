package usage

import (
	"fmt"
	"math"
	"slices"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
)

// Kind is a kind of finding.
type Kind string

// The kinds of finding.
const (
	Unused          Kind = "unused"
	WriteOnly       Kind = "write_only"
	ReadOnly        Kind = "read_only"
	EarlyAllocation Kind = "early_allocation"
	LateFree        Kind = "late_free"
	PartlyUsed      Kind = "partly_used"
	GrowingRealloc  Kind = "growing_realloc"
	ShortLived      Kind = "short_lived"
	TopBySize       Kind = "top_by_size"
	TopByCount      Kind = "top_by_count"
)

const (
	mostOfIt = 0.5
	// A finding is worth a sentence from either of these on.
	fewestBytes  = 1024
	fewestChunks = 1000

	fewestOutgrown = 4
	// A short life is one in the first three bins, under a millisecond.
	shortLifeBins      = 3
	shortLivedShare    = 0.9
	shortLivedScore    = 0.1
	topPercentileShare = 10 // one site in so many
)

// Finding is one thing that is amiss.
type Finding struct {
	Kind Kind `json:"kind"`
	// Bytes is what is at stake: held on average or, where the cost is in allocating, allocated in all.
	Bytes  uint64  `json:"bytes"`
	Chunks float64 `json:"chunks"` // that it applies to
	Share  float64 `json:"share"`  // of the site, as Advice puts it
}

// infer draws on just the chunks of which each thing is known.
func (m *Measures) infer(run time.Duration) (findings []Finding) {
	s := &m.sums
	if !m.supportsAdvice() {
		return nil
	}
	add := func(kind Kind, bytes, chunks float64, share Figure) {
		findings = append(findings, Finding{kind, wholeBytes(bytes), math.Round(chunks), float64(share)})
	}
	useless := func(kind Kind, part abi.UsageShare) {
		share, bytes := ratio(part.Bytes, s.All.Bytes), meanBytes(part.ByteNs, run)
		if share > mostOfIt && (bytes >= fewestBytes || part.Chunks >= fewestChunks) {
			add(kind, bytes, part.Chunks, share)
		}
	}
	idle := func(kind Kind, byteNs, chunks float64) {
		if share, bytes := ratio(byteNs, s.All.ByteNs), meanBytes(byteNs, run); share > mostOfIt && bytes >= fewestBytes {
			add(kind, bytes, chunks, share)
		}
	}
	useless(Unused, s.Unused)
	useless(WriteOnly, s.WriteOnly)
	useless(ReadOnly, s.ReadOnly)
	idle(EarlyAllocation, s.BeforeUseByteNs, s.Early.Chunks)
	idle(LateFree, s.AfterUseByteNs, s.Late.Chunks)
	idle(PartlyUsed, s.UntouchedByteNs, max(0, s.Timed.Chunks-s.Unused.Chunks))

	if share := ratio(s.Outgrown.Chunks, s.All.Chunks); share > mostOfIt && s.Outgrown.Chunks >= fewestOutgrown &&
		s.Outgrown.Bytes >= fewestBytes {
		add(GrowingRealloc, s.Outgrown.Bytes, s.Outgrown.Chunks, share)
		return findings // which is also why its chunks are short-lived
	}
	var short float64
	for _, chunks := range s.FreedByLife[:shortLifeBins] {
		short += chunks
	}
	if share := ratio(short, s.All.Chunks); share >= shortLivedShare && short >= fewestChunks &&
		m.Scores.Lifetime.Known() && m.Scores.Lifetime < shortLivedScore {
		add(ShortLived, s.All.Bytes*float64(share), short, share)
	}
	return findings
}

// markTopPercentiles marks the sites above the 90th percentile, so none of fewer than ten, and none for a tie.
func markTopPercentiles(sites []Site) {
	mark := func(kind Kind, value, bytes func(*Site) Figure) {
		values := make([]Figure, 0, len(sites))
		for i := range sites {
			if v := value(&sites[i]); v.Known() {
				values = append(values, v)
			}
		}
		if len(values) < topPercentileShare {
			return
		}
		slices.Sort(values)
		bound := values[len(values)-1-len(values)/topPercentileShare]
		for i := range sites {
			if site := &sites[i]; value(site) > bound {
				site.Findings = append(site.Findings,
					Finding{kind, wholeBytes(float64(bytes(site))), math.Round(sane(float64(site.Chunks))), 1})
			}
		}
	}
	peak := func(s *Site) Figure { return s.PeakBytes }
	mark(TopBySize, peak, peak)
	mark(TopByCount, func(s *Site) Figure { return s.Chunks }, func(s *Site) Figure { return s.AllocatedBytes })
}

// add leaves the smaller share, which is then true of every site in the sum.
func (f *Finding) add(other Finding) {
	f.Bytes, f.Chunks, f.Share = min(f.Bytes+other.Bytes, maxBytes), f.Chunks+other.Chunks, min(f.Share, other.Share)
}

// IsFault is false for the findings that only say that a site is large.
func (k Kind) IsFault() bool { return k != TopBySize && k != TopByCount }

// Advice says what was seen, what to change, and what is at stake.
func (f Finding) Advice() string {
	share, size := fmt.Sprintf("%.0f%%", 100*f.Share), report.Size(f.Bytes)
	saving := ", to hold " + size + " less on average."
	switch f.Kind {
	case Unused:
		return share + " of its bytes were never read or written: drop the allocation, or make it on first use" + saving
	case WriteOnly:
		return share + " of its bytes were written and never read: stop storing them" + saving
	case ReadOnly:
		return share + " of its bytes were read and never written: share one constant, or add the missing write" + saving
	case EarlyAllocation:
		return "It waits " + share + " of its life for the first access: allocate where it is first needed" + saving
	case LateFree:
		return "It is kept for " + share + " of its life after the last access: free it once it is done with" + saving
	case PartlyUsed:
		return share + " of what it holds lies outside the range that is touched: allocate less, and grow on demand" + saving
	case GrowingRealloc:
		return fmt.Sprintf("It outgrew its buffer %.0f times: reserve the final size first, to spare up to %s of copying.", f.Chunks, size)
	case ShortLived:
		return fmt.Sprintf("It freed %.0f chunks within a millisecond each, in bursts: reuse one buffer, or use the stack, to allocate %s less.", f.Chunks, size)
	case TopBySize:
		return "It is in the top tenth of sites by size, with " + size + " at its peak: a smaller layout pays most here."
	case TopByCount:
		return fmt.Sprintf("It is in the top tenth of sites by count, with %.0f chunks and %s in all: batching or pooling pays most here.", f.Chunks, size)
	}
	return ""
}

// Advice is that of the first finding or, for waste that has no one cause, of its largest part.
func (m *Measures) Advice() string {
	if len(m.Findings) > 0 && (m.Findings[0].Kind.IsFault() || m.WastedBytes < fewestBytes) {
		return m.Findings[0].Advice()
	}
	s := &m.sums
	parts := []float64{s.Unused.ByteNs, s.BeforeUseByteNs, s.AfterUseByteNs, s.UntouchedByteNs}
	largest := slices.Max(parts)
	if m.WastedBytes < fewestBytes || largest == 0 || !m.supportsAdvice() {
		return ""
	}
	change := []string{
		"in chunks that were never accessed: allocate on first use", "before the first access: allocate later",
		"after the last access: free sooner", "outside the range that is touched: allocate less",
	}[slices.Index(parts, largest)]
	bytes := float64(m.WastedBytes) * largest / (parts[0] + parts[1] + parts[2] + parts[3])
	return fmt.Sprintf("Its largest waste is %s, to hold %s less on average.", change, report.Size(bytes))
}
