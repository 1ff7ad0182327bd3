package ui

import (
	"fmt"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report/usage"
)

const (
	mib     = 1 << 20
	unknown = usage.Unknown
	watched = abi.ChunkAccessKnown | abi.ChunkReadsKnown | abi.ChunkWritesKnown | abi.ChunkTimesKnown |
		abi.ChunkRangeKnown | abi.ChunkCountsKnown
	used = abi.ChunkAccessed | abi.ChunkRead | abi.ChunkWritten
)

func point(second int, liveMiB, allocatedMiB uint64) usage.Point {
	return usage.Point{At: time.Duration(second) * time.Second, LiveBytes: liveMiB * mib, AllocatedBytes: allocatedMiB * mib}
}

func scores(lifetime, use, usefulLifetime usage.Figure) usage.Scores {
	return usage.Scores{Lifetime: lifetime, Usage: use, UsefulLifetime: usefulLifetime}
}

// shop is a minute of a service with four sites, whose figures are round so that tests can name them:
// load_config holds 20 MiB for the first 20 s, render 8 MiB from 40 s to 50 s, parse 4 MiB all the
// time, and remember leaks from 30 s on.
func shop() *usage.Profile {
	p := &usage.Profile{
		About: usage.About{
			Source: usage.SourceSampled, Command: "shop --port 80", PID: 412, Processes: 1, Target: "web/shop-0/app",
			Taken: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC), Duration: time.Minute, Notes: []string{"A note on limits."},
			Resolution: usage.Resolution{Time: 100 * time.Millisecond, RangeBytes: 4096, SamplePeriodBytes: mib},
			Heap: &usage.Heap{
				LiveBytes: 64 * mib, FootprintBytes: 90 * mib, FragmentationBytes: 16 * mib, CgroupLimitBytes: 256 * mib,
				SizeClasses: []usage.SizeClass{
					{SlotBytes: 64, LiveBytes: 60 * mib, FragmentationBytes: 4 * mib},
					{SlotBytes: 1024, LiveBytes: 4 * mib, FragmentationBytes: 12 * mib},
				},
				LifetimeClasses: []usage.LifetimeClass{{Class: "one_second", LiveBytes: 4 * mib}, {Class: "immortal", LiveBytes: 60 * mib}},
			},
		},
		Totals: usage.Measures{
			Samples: 13, LiveBytes: 64 * mib, PeakBytes: 64 * mib, StaleBytes: 40 * mib, UnreachableBytes: 30 * mib, HeldBytes: 30 * mib,
			WastedBytes: 9 * mib, Scores: scores(0.8, 0.6, 0.4), Leaking: true,
		},
		Timeline: []usage.Point{
			point(1, 24, 24), point(20, 4, 0), point(30, 24, 20), point(40, 52, 28), point(50, 44, 0), point(55, 64, 20),
		},
	}
	for i, function := range []string{"main", "serve", "load_config", "render", "parse", "remember", "operator new(unsigned long)"} {
		p.Frames = append(p.Frames, &agentv1.Frame{Function: function, File: fmt.Sprintf("/src/part%d.cc", i), Line: int64(10 + i)})
	}
	p.Frames[6].File = "/usr/include/c++/12/new"
	p.Sites = []usage.Site{{
		Stack: []uint32{2, 0}, Type: "Config", Lifetime: abi.LifetimeHundredSeconds,
		Timeline: []usage.Point{point(1, 20, 20), point(20, 0, 0)},
		Measures: usage.Measures{
			Samples: 3, Chunks: 3, AllocatedBytes: 20 * mib, PeakBytes: 20 * mib, StaleBytes: unknown, WastedBytes: 6 * mib,
			Scores: scores(1, 0.5, 0.1), Severity: 0.8, Findings: []usage.Finding{{Kind: usage.LateFree, Bytes: 6 * mib, Share: 0.9}},
		},
		Examples: []usage.Chunk{
			{
				Bytes: 16 * mib, Weight: 1, Flags: watched | used | abi.ChunkFreed, Ended: 20 * time.Second,
				FirstAccess: 5 * time.Second, LastAccess: 10 * time.Second, TouchedBytes: 8 * mib, Reads: 7, Writes: 3,
			},
			{Bytes: 3 * mib, Weight: 1, Flags: watched | abi.ChunkFreed, Born: time.Second, Ended: 3 * time.Second},
			{Bytes: mib, Weight: 1, Flags: abi.ChunkFreed, Born: 16 * time.Second, Ended: 20 * time.Second},
		},
	}, {
		Stack: []uint32{3, 1, 0}, Type: "Buffer", Lifetime: abi.LifetimeTenSeconds,
		Timeline: []usage.Point{point(40, 8, 8), point(50, 0, 0)},
		Measures: usage.Measures{
			Samples: 1, Chunks: 1, AllocatedBytes: 8 * mib, PeakBytes: 8 * mib, StaleBytes: unknown, WastedBytes: 2 * mib,
			Scores: scores(1, 0.25, 0.5), Severity: 0.5, Findings: []usage.Finding{{Kind: usage.PartlyUsed, Bytes: 2 * mib, Share: 0.75}},
		},
	}, {
		Stack: []uint32{4, 1, 0}, Type: "Buffer", Lifetime: abi.LifetimeOneSecond, Timeline: []usage.Point{point(1, 4, 4)},
		Measures: usage.Measures{
			Samples: 9, Chunks: 900, AllocatedBytes: 4 * mib, LiveBytes: 4 * mib, PeakBytes: 4 * mib, StaleBytes: unknown,
			WastedBytes: mib, Scores: scores(1, 0.9, 0.8), Severity: 0.1,
		},
	}, {
		Stack: []uint32{6, 5, 1, 0}, Lifetime: abi.LifetimeImmortal,
		Timeline: []usage.Point{point(30, 20, 20), point(40, 40, 20), point(55, 60, 20)},
		Measures: usage.Measures{
			Chunks: 5000, AllocatedBytes: 60 * mib, LiveBytes: 60 * mib, PeakBytes: 60 * mib, StaleBytes: 40 * mib,
			UnreachableBytes: 30 * mib, WastedBytes: unknown, Scores: scores(unknown, unknown, unknown), Severity: unknown,
			Leaking: true, GrowthBytesPerSecond: 2 * mib,
		},
	}}
	p.Types = []usage.Type{{Name: "Config", Measures: p.Sites[0].Measures}, {Name: "Buffer", Measures: p.Sites[1].Measures}}
	return p
}

// healthyShop is shop without its leak and without the allocator's stats.
func healthyShop() *usage.Profile {
	p := shop()
	p.Heap, p.Sites, p.Totals.Leaking = nil, p.Sites[:3], false
	p.Totals.StaleBytes, p.Totals.UnreachableBytes = unknown, unknown
	for i := range p.Sites {
		p.Sites[i].UnreachableBytes = unknown
	}
	return p
}
