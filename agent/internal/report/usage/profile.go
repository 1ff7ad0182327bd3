// Package usage scores how well each site uses its memory, after Memoro (Byma and Larus, 2018), and saves
// and compares the results. What it reads is untrusted, and its text may hold any bytes.
// Imports: abi, analyze, api/v1, report, symbolize.
package usage

import (
	"encoding/json"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

// A Figure is a number of at least 0, or Unknown, which is null in JSON.
type Figure float64

// Unknown is what the source could not tell.
const Unknown Figure = -1

// Known reports whether the figure was measured.
func (f Figure) Known() bool { return f >= 0 }

// MarshalJSON implements json.Marshaler.
func (f Figure) MarshalJSON() ([]byte, error) {
	if !f.Known() {
		return []byte("null"), nil
	}
	return json.Marshal(float64(f))
}

// UnmarshalJSON implements json.Unmarshaler.
func (f *Figure) UnmarshalJSON(text []byte) error {
	*f = Unknown
	return json.Unmarshal(text, (*float64)(f))
}

// plus is the sum of whichever are known.
func (f Figure) plus(other Figure) Figure {
	if f.Known() && other.Known() {
		return f + other
	}
	return max(f, other)
}

// The sources of a profile.
const (
	SourceExact   = "exact"
	SourceSampled = "sampled"
	SourceNone    = "none" // no access was watched, so there are live bytes and leaks but no scores
)

// Profile is how some processes used their heaps. Its times count from the start of the recording.
type Profile struct {
	About
	Totals   Measures         // with scores that are geometric means over the sites, and no findings
	Frames   []*agentv1.Frame // that stacks point into
	Sites    []Site           // worst first: by wasted bytes, and then by live bytes
	Types    []Type           // in the same order
	Timeline []Point          // of the whole heap
}

// About is the part of a profile that is not about any one site.
type About struct {
	Source     string        `json:"source"`
	Command    string        `json:"command"` // of the first process
	PID        int           `json:"pid"`
	Processes  int           `json:"processes"`
	Target     string        `json:"target,omitempty"` // such as shop/web-0/app; the caller's to set
	Taken      time.Time     `json:"taken"`
	Duration   time.Duration `json:"duration_ns"`
	AtExit     bool          `json:"at_exit"` // so live chunks were never freed
	Resolution Resolution    `json:"resolution"`
	Heap       *Heap         `json:"heap,omitempty"`    // nil without the allocator's stats
	Verdict    *Verdict      `json:"verdict,omitempty"` // nil for a file that a process wrote, or from an earlier release
	Notes      []string      `json:"notes"`             // what limits the profile
}

// Verdict is that of the report on the same target, at the same time.
type Verdict struct {
	Verdict   string `json:"verdict"`
	Reason    string `json:"reason"`
	NextStep  string `json:"next_step"`
	WorstSite string `json:"worst_site,omitempty"`
}

// Resolution is how finely the source could see.
type Resolution struct {
	Time              time.Duration `json:"time_ns"` // of an access
	RangeBytes        uint64        `json:"range_bytes"`
	SamplePeriodBytes uint64        `json:"sample_period_bytes"` // 0 if every chunk was seen
	GroupGap          time.Duration `json:"group_gap_ns"`        // that parts the groups of the lifetime score
}

// Heap is the allocator's own count, as in `oakum stats`. It is part of the saved format, so it does
// not grow with the report.
type Heap struct {
	LiveBytes            uint64 `json:"live_bytes"`
	FootprintBytes       uint64 `json:"footprint_bytes"`
	ResidentBytes        uint64 `json:"resident_bytes"`
	FragmentationBytes   uint64 `json:"fragmentation_bytes"`
	StaleBytes           uint64 `json:"stale_bytes"`
	SpilledBytes         uint64 `json:"spilled_bytes"`
	UnreachableBytes     Figure `json:"unreachable_bytes"`
	CompactionSavedBytes uint64 `json:"compaction_saved_bytes"`
	MemoryTargetBytes    uint64 `json:"memory_target_bytes"`
	CgroupLimitBytes     uint64 `json:"cgroup_limit_bytes"`
	// StalenessUnmeasured says that StaleBytes is 0 because the heap is too young, or has no sampled object.
	StalenessUnmeasured bool `json:"staleness_unmeasured,omitempty"`
	// The share of the footprint that comes from malloc, and how old the last scan is. Each may be unknown.
	VisibleRatio    *float64        `json:"visible_ratio,omitempty"`
	ScanAgeSeconds  *float64        `json:"scan_age_seconds,omitempty"`
	SizeClasses     []SizeClass     `json:"size_classes"`     // smallest first, with large objects last
	LifetimeClasses []LifetimeClass `json:"lifetime_classes"` // shortest first
}

// SizeClass is the spans of one slot size, or of all large objects if that is 0.
type SizeClass struct {
	SlotBytes          uint64 `json:"slot_bytes"`
	LiveBytes          uint64 `json:"live_bytes"`
	FragmentationBytes uint64 `json:"fragmentation_bytes"`
}

// LifetimeClass is the sites of one abi.Lifetime.
type LifetimeClass struct {
	Class     string `json:"class"`
	LiveBytes uint64 `json:"live_bytes"`
}

// Measures describes the chunks of a site, a type or a whole profile.
type Measures struct {
	Samples          uint64 `json:"samples"` // chunks that were seen; the rest is estimated from them
	Chunks           Figure `json:"chunks"`  // ever allocated
	AllocatedBytes   Figure `json:"allocated_bytes"`
	LiveBytes        Figure `json:"live_bytes"`
	PeakBytes        Figure `json:"peak_bytes"`
	StaleBytes       Figure `json:"stale_bytes"`
	UnreachableBytes Figure `json:"unreachable_bytes"`
	// HeldBytes is the mean of the live bytes over the run. WastedBytes is the part of it that was held
	// for nothing: never used, before the first access, after the last, or outside the touched range.
	HeldBytes            Figure    `json:"held_bytes"`
	WastedBytes          Figure    `json:"wasted_bytes"`
	Leaking              bool      `json:"leaking"`
	GrowthBytesPerSecond float64   `json:"growth_bytes_per_second"`
	Scores               Scores    `json:"scores"`
	Severity             Figure    `json:"severity"` // 1 less the geometric mean of the known scores
	Findings             []Finding `json:"findings"` // what to change comes first

	sums abi.UsageSite
}

// Scores run from 0, the worst, to 1.
type Scores struct {
	Lifetime       Figure `json:"lifetime"`
	Usage          Figure `json:"usage"`
	UsefulLifetime Figure `json:"useful_lifetime"`
	// UsageAtMost says that some chunks got the benefit of a doubt, so the true score may be lower.
	UsageAtMost bool `json:"usage_at_most,omitempty"`
}

// Site is one call stack.
type Site struct {
	Measures
	Stack    []uint32     // indices into Profile.Frames, innermost first
	Type     string       // empty if unknown
	Lifetime abi.Lifetime // the bound under which 95% of its chunks die
	Timeline []Point      // only where something changed
	Examples []Chunk      // a sample of its chunks, oldest first
}

// Type is all the sites that allocate one type, taken as one.
type Type struct {
	Name  string `json:"name"`
	Sites int    `json:"sites"`
	Measures
}

// Point is a moment. In a timeline, oldest first, the live bytes hold until the next point.
type Point struct {
	At             time.Duration
	LiveBytes      uint64
	AllocatedBytes uint64 // since the point before; 0 if not known
}

// Chunk is one allocation.
type Chunk struct {
	Bytes  uint64
	Weight float64 // how many chunks the sampler took it to stand for; not all are kept as examples
	// Flags holds abi.ChunkFreed and the like, and the bits that say which of the fields below are known.
	Flags                   uint32
	Born, Ended             time.Duration // Ended is the profile's duration for a live chunk
	FirstAccess, LastAccess time.Duration
	TouchedBytes            uint64
	Reads, Writes           uint32
}

// Stack returns a site's frames, innermost first.
func (p *Profile) Stack(site *Site) []*agentv1.Frame {
	stack := make([]*agentv1.Frame, len(site.Stack))
	for i, frame := range site.Stack {
		stack[i] = p.Frames[frame]
	}
	return stack
}
