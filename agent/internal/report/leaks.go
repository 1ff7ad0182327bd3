package report

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	tableSites = 10
	// Below this share of the footprint, finding no leak in the heap says little.
	lowVisibility = 0.5
)

// Leaks is the report of `oakum leaks`, in the shape of its JSON.
type Leaks struct {
	Sites []Site `json:"sites"`
	// Both are nil while there are no stats.
	Memory        *analyze.Split    `json:"memory,omitempty"`
	Forecast      *analyze.Forecast `json:"forecast,omitempty"`
	Proof         *Proof            `json:"proof,omitempty"`          // nil until a scan has been completed
	DanglingSites []DanglingSite    `json:"dangling_sites,omitempty"` // largest first
	// Notes say what limits the report. They are printable, and no part of the JSON.
	Notes []string `json:"-"`
}

// Site is one leaking call stack.
type Site struct {
	Stack                []Frame `json:"stack"`
	LiveBytes            uint64  `json:"live_bytes"`
	StaleBytes           uint64  `json:"stale_bytes"`
	GrowthBytesPerSecond float64 `json:"growth_bytes_per_second"`
	// Growing is false for a leak that has stopped and left its bytes untouched.
	Growing        bool   `json:"growing,omitempty"`
	LiveBytesError uint64 `json:"live_bytes_error,omitempty"` // one standard deviation
	LiveObjects    uint64 `json:"live_objects,omitempty"`
	SpilledBytes   uint64 `json:"spilled_bytes,omitempty"`
	// Both are nil until a scan has seen the site.
	UnreachableBytes    *uint64 `json:"unreachable_bytes,omitempty"`
	ReachableStaleBytes *uint64 `json:"reachable_stale_bytes,omitempty"`
	ReclaimedBytes      uint64  `json:"reclaimed_bytes,omitempty"`
	// HeldFlat means that reclaim frees what the site leaks. The rate is then the mean over its life.
	HeldFlat bool `json:"held_flat,omitempty"`
}

// Frame is one function in a stack. One with no source line says where its code is instead.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	Module   string `json:"module,omitempty"`
	Offset   string `json:"offset,omitempty"`
	BuildID  string `json:"build_id,omitempty"`
	Inlined  bool   `json:"inlined,omitempty"` // into the frame after it
}

// Names gives the frames of a snapshot's stacks, and says which modules let it down.
type Names interface {
	Stacks(mappings []abi.Mapping, stacks [][]uint64) [][]symbolize.Frame
	Problems() map[string]error
}

// NewLeaks finds a snapshot's leaks and names their frames.
func NewLeaks(snapshot *abi.Snapshot, names Names, now time.Time) *Leaks {
	process := judgedAlone(0, snapshot)[0]
	return namedLeaks(process, process.Verdict.Leaks, names, now)
}

// ProvenLeaks is NewLeaks with every site that has unreachable bytes, whether or not it grows.
func ProvenLeaks(snapshot *abi.Snapshot, names Names, now time.Time) *Leaks {
	process := judgedAlone(0, snapshot)[0]
	return namedLeaks(process, analyze.Proven(snapshot, process.Verdict.Leaks), names, now)
}

func namedLeaks(process Process, leaks []analyze.Leak, names Names, now time.Time) *Leaks {
	dangling := analyze.DanglingSites(process.Snapshot)
	var stacks [][]uint64
	for _, leak := range leaks {
		stacks = append(stacks, leak.Stack)
	}
	for _, site := range dangling {
		stacks = append(stacks, site.Stack)
	}
	frames := names.Stacks(process.Snapshot.Mappings, stacks)
	sites := make([]Site, len(leaks))
	for i, leak := range leaks {
		sites[i] = NewSite(leak, frames[i])
	}
	report := LeaksOf(sites, ContainerStats([]Process{process}, now))
	for i, site := range dangling {
		report.DanglingSites = append(report.DanglingSites, DanglingSite{NewStack(frames[len(leaks)+i]), site.Bytes})
	}
	problems := names.Problems()
	for _, module := range slices.Sorted(maps.Keys(problems)) {
		report.Notes = append(report.Notes, MissingSymbols(module, problems[module]))
	}
	return report
}

// MissingSymbols is the note on a module that could not be used in full.
func MissingSymbols(module string, problem error) string {
	return Printable(fmt.Sprintf("Symbols are missing for %s: %v.", module, problem))
}

// LeaksOf reports sites that were found in the processes behind stats.
func LeaksOf(sites []Site, stats *Stats) *Leaks {
	report := &Leaks{Sites: append([]Site{}, sites...), Memory: stats.Memory, Forecast: stats.Forecast, Proof: stats.Proof}
	if stats.Note != "" {
		report.Notes = append(report.Notes, stats.Note)
	}
	if stats.Active && len(sites) == 0 && stats.VisibleRatio < lowVisibility {
		report.Notes = append(report.Notes, fmt.Sprintf(
			"Only %.0f%% of the footprint comes from malloc; oakum cannot see a leak in the rest.", 100*stats.VisibleRatio))
	}
	return report
}

// NewSite joins a leak to the names of its frames.
func NewSite(leak analyze.Leak, frames []symbolize.Frame) Site {
	site := Site{
		Stack: NewStack(frames), LiveBytes: leak.LiveBytes, StaleBytes: leak.StaleBytes,
		GrowthBytesPerSecond: math.Round(leak.GrowthBytesPerSecond), Growing: leak.Growing,
		LiveBytesError: leak.LiveBytesError, LiveObjects: leak.LiveObjects, SpilledBytes: leak.SpilledBytes,
		ReclaimedBytes: leak.ReclaimedBytes, HeldFlat: leak.HeldFlat,
	}
	if leak.Proved {
		site.UnreachableBytes, site.ReachableStaleBytes = &leak.UnreachableBytes, &leak.ReachableStaleBytes
	}
	return site
}

// NewStack keeps a frame's module and offset only where it has no source line.
func NewStack(frames []symbolize.Frame) []Frame {
	stack := make([]Frame, len(frames))
	for i, frame := range frames {
		stack[i] = Frame{Function: frame.Function, File: frame.File, Line: frame.Line, Inlined: frame.Inlined}
		if frame.File == "" || frame.Function == "" {
			stack[i].Module, stack[i].Offset, stack[i].BuildID = frame.Module, fmt.Sprintf("%#x", frame.Offset), frame.BuildID
		}
	}
	return stack
}

// WriteTable writes the sites for a person.
func (l *Leaks) WriteTable(out io.Writer) error {
	var text strings.Builder
	var live, growth float64
	for _, site := range l.Sites {
		live += float64(site.LiveBytes)
		if !site.HeldFlat {
			growth += site.GrowthBytesPerSecond
		}
	}
	switch len(l.Sites) {
	case 0:
		text.WriteString("No site is leaking.\n")
	case 1:
		text.WriteString("1 site is leaking.\n")
	default:
		fmt.Fprintf(&text, "%d sites are leaking. Together they hold %s and grow by %s/s.\n", len(l.Sites), Size(live), Size(growth))
	}
	writeProof(&text, l.Proof)
	l.writeUnlisted(&text)
	for i, site := range l.Sites[:min(len(l.Sites), tableSites)] {
		fmt.Fprintf(&text, "\n#%d  %s\n", i+1, site.summary())
		writeStack(&text, site.Stack)
	}
	if rest := len(l.Sites) - tableSites; rest > 0 {
		fmt.Fprintf(&text, "\n--json lists %d more.\n", rest)
	}
	writeDangling(&text, l.DanglingSites)
	if len(l.Sites) > 0 {
		writeSplit(&text, l.Memory)
		writeForecast(&text, l.Forecast)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func writeStack(text *strings.Builder, stack []Frame) {
	for _, frame := range stack {
		fmt.Fprintf(text, "    %s\n", Printable(frame.Describe()))
	}
}

func (s Site) summary() string {
	growth, live := "no longer growing", Size(s.LiveBytes)
	switch {
	case s.HeldFlat:
		growth = "leaking " + Size(s.GrowthBytesPerSecond) + "/s on average, held flat by reclaim"
	case s.Growing:
		growth = "growing by " + Size(s.GrowthBytesPerSecond) + "/s"
	case s.UnreachableBytes != nil && *s.UnreachableBytes > 0:
		growth = "not growing" // It may never have been seen to.
	}
	if s.LiveBytesError > s.LiveBytes/100 {
		live += " ± " + Size(s.LiveBytesError)
	}
	summary := fmt.Sprintf("%s; %s live in about %d objects, %s stale, %s spilled",
		growth, live, s.LiveObjects, Size(s.StaleBytes), Size(s.SpilledBytes))
	if s.ReclaimedBytes > 0 {
		summary += ", " + Size(s.ReclaimedBytes) + " reclaimed"
	}
	if s.UnreachableBytes != nil && s.ReachableStaleBytes != nil {
		summary += fmt.Sprintf("\n    at the scan: %s unreachable, %s reachable but stale", Size(*s.UnreachableBytes), Size(*s.ReachableStaleBytes))
	}
	return summary
}

// Describe puts a frame in one line, which may not be printable.
func (f Frame) Describe() string {
	var parts []string
	if f.Function != "" {
		parts = append(parts, f.Function)
	}
	switch {
	case f.File != "":
		parts = append(parts, fmt.Sprintf("%s:%d", f.File, f.Line))
	case f.Module != "":
		parts = append(parts, f.Module+"+"+f.Offset)
	default:
		parts = append(parts, f.Offset)
	}
	if f.Function == "" && f.BuildID != "" {
		parts = append(parts, "(build id "+f.BuildID+")")
	}
	if f.Inlined {
		parts = append(parts, "(inlined)")
	}
	return strings.Join(parts, "  ")
}
