package usage

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/test/nodetest"
)

const (
	foldedSites = 8
	allKnown    = abi.ChunkAccessKnown | abi.ChunkReadsKnown | abi.ChunkWritesKnown | abi.ChunkTimesKnown | abi.ChunkRangeKnown
)

// fold passes chunks through the writers' own code. A site's line is its number, and the first two share a type.
func fold(t *testing.T, program string, capacity int, run uint64, chunks []abi.UsageChunk) *usage.Profile {
	command := exec.Command(program, strconv.Itoa(capacity))
	command.Stdin = bytes.NewReader(abitest.Encode(chunks))
	output := bytes.NewBufferString(succeed(t, command))
	records := &abi.Usage{Summary: abi.UsageSummary{Source: abi.UsageSourceExact, DurationNs: run}, Sites: make([]abi.UsageSite, foldedSites)}
	nodetest.Must(t, binary.Read(output, binary.LittleEndian, &records.Summary.IntervalNs))
	nodetest.Must(t, binary.Read(output, binary.LittleEndian, records.Sites))
	records.Intervals = make([]abi.UsageInterval, output.Len()/binary.Size(abi.UsageInterval{}))
	nodetest.Must(t, binary.Read(output, binary.LittleEndian, records.Intervals))
	process := usage.Process{Usage: records}
	for i := range records.Sites {
		records.Sites[i].FirstFrame, records.Sites[i].FrameCount = uint32(i), 1
		records.Frames = append(records.Frames, uint64(i+1))
		process.Frames = append(process.Frames, []symbolize.Frame{{Line: i, AssignedType: strconv.Itoa(max(i, 1))}})
	}
	return usage.Build(process)
}

// paperScores follows section 4.1 of Memoro, with every chunk at hand.
func paperScores(chunks []abi.UsageChunk, gap uint64) (scores [3]float64) {
	slices.SortFunc(chunks, func(a, b abi.UsageChunk) int { return cmp.Compare(a.BornNs, b.BornNs) })
	var groups [][]abi.UsageChunk
	var total float64
	for i, c := range chunks {
		if i == 0 || c.BornNs-chunks[i-1].BornNs > gap {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], c)
		if total += float64(c.Bytes); c.Reads > 0 && c.Writes > 0 {
			scores[1] += float64(c.TouchedEnd - c.TouchedStart)
		}
		scores[2] += float64(c.LastAccessNs-c.FirstAccessNs) / float64(c.EndedNs-c.BornNs) / float64(len(chunks))
	}
	for _, group := range groups {
		var lives, end uint64
		for _, c := range group {
			lives, end = lives+c.EndedNs-c.BornNs, max(end, c.EndedNs)
		}
		scores[0] += float64(lives) / float64(len(group)) / float64(end-group[0].BornNs) / float64(len(groups))
	}
	scores[1] /= total
	return scores
}

func randomChunk(random *rand.Rand, run uint64) abi.UsageChunk {
	between := func(low, high uint64) uint64 { return low + random.Uint64N(high-low+1) }
	// The first sites get so many chunks that their groups run together.
	c := abi.UsageChunk{Site: random.Uint32N(1 + random.Uint32N(foldedSites)), Weight: 1, Bytes: between(1, 9999), Flags: allKnown, EndedNs: run}
	if c.BornNs = between(0, run-1); random.IntN(20) > 0 {
		c.Flags, c.EndedNs = c.Flags|abi.ChunkFreed, c.BornNs+1+between(0, run-c.BornNs-1)>>random.IntN(16)
	}
	if c.Reads, c.Writes = random.Uint32N(4), random.Uint32N(4); c.Reads+c.Writes > 0 {
		c.Flags |= min(c.Reads, 1)*abi.ChunkRead | min(c.Writes, 1)*abi.ChunkWritten
		c.FirstAccessNs, c.TouchedStart = between(c.BornNs, c.EndedNs), between(0, c.Bytes-1)
		c.LastAccessNs, c.TouchedEnd = between(c.FirstAccessNs, c.EndedNs), between(c.TouchedStart+1, c.Bytes)
	}
	return c
}

func TestFoldedChunks(t *testing.T) {
	nodetest.Built(t, "allocator/abi/usage_fold.h")
	program := compile(t, "fold.cc", "-I", nodetest.Built(t, "allocator"))

	t.Run("score just as if all had been kept", func(t *testing.T) {
		for seed := range uint64(12) {
			random := rand.New(rand.NewPCG(seed, 0))
			run, chunks := 1e6+random.Uint64N(1<<(20+2*seed)), make([]abi.UsageChunk, 5000)
			for i := range chunks {
				chunks[i] = randomChunk(random, run)
			}
			slices.SortFunc(chunks, func(a, b abi.UsageChunk) int { return cmp.Compare(a.EndedNs, b.EndedNs) })
			capacity := []int{16384, 16384, 1024}[seed%3]
			profile := fold(t, program, capacity, run, chunks)
			gap := uint64(profile.Resolution.GroupGap)
			if (gap == run/1000) != (capacity > len(chunks)) {
				t.Errorf("seed %d: with room for %d intervals, a run of %d has a gap of %d", seed, capacity, run, gap)
			}
			check := func(got usage.Scores, from, to uint32) {
				want := paperScores(slices.DeleteFunc(slices.Clone(chunks), func(c abi.UsageChunk) bool { return c.Site < from || c.Site > to }), gap)
				for i, score := range []usage.Figure{got.Lifetime, got.Usage, got.UsefulLifetime} {
					if !(math.Abs(float64(score)-want[i]) < 1e-9) {
						t.Errorf("seed %d: sites %d to %d score %#v, want %v", seed, from, to, got, want)
					}
				}
			}
			for _, site := range profile.Sites {
				number := uint32(profile.OwnFrame(&site).Line)
				check(site.Scores, number, number)
			}
			check(profile.Types[slices.IndexFunc(profile.Types, func(t usage.Type) bool { return t.Sites == 2 })].Scores, 0, 1)

			for _, point := range profile.Timeline[:len(profile.Timeline)-1] {
				var live uint64
				for _, c := range chunks {
					if c.BornNs < uint64(point.At) && c.EndedNs >= uint64(point.At) {
						live += c.Bytes
					}
				}
				if live != point.LiveBytes {
					t.Fatalf("seed %d: the timeline has %+v, want %d live", seed, point, live)
				}
			}
		}
	})

	t.Run("claim nothing that their source could not tell", func(t *testing.T) {
		const run = uint64(time.Minute)
		var chunks []abi.UsageChunk
		for site, flags := range []uint32{
			0, abi.ChunkWritten | abi.ChunkWritesKnown, abi.ChunkAccessed, abi.ChunkAccessed | abi.ChunkWritesKnown, abi.ChunkAccessKnown,
		} {
			chunks = append(chunks, abi.UsageChunk{Site: uint32(site), Flags: flags, Weight: 1, Bytes: 1 << 20, EndedNs: run})
		}
		chunks = append(chunks, abi.UsageChunk{Site: 5, Flags: abi.ChunkAccessKnown, Weight: 1000, Bytes: 64, EndedNs: run})
		profile := fold(t, program, 16, run, chunks)
		for _, site := range profile.Sites {
			var kinds []usage.Kind
			for _, finding := range site.Findings {
				kinds = append(kinds, finding.Kind)
			}
			number := int(profile.OwnFrame(&site).Line)
			if want := map[int][]usage.Kind{3: {usage.ReadOnly}, 4: {usage.Unused}}[number]; !slices.Equal(kinds, want) {
				t.Errorf("site %d has %v, want %v", number, kinds, want)
			}
			if s := site.Scores; number < 4 && (s.UsefulLifetime.Known() || site.WastedBytes.Known() ||
				s.Usage.Known() != (number > 0) || s.UsageAtMost != (number == 1 || number == 2)) {
				t.Errorf("site %d has %#v and wastes %v", number, s, site.WastedBytes)
			}
		}
	})

	t.Run("show churn even if only one in a thousand was sampled", func(t *testing.T) {
		const run = uint64(time.Second)
		var chunks []abi.UsageChunk
		for born := uint64(0); born < run; born += run / 100 {
			chunks = append(chunks, abi.UsageChunk{Flags: abi.ChunkFreed, Weight: 1000, Bytes: 64, BornNs: born, EndedNs: born + 5000})
		}
		site := fold(t, program, 1024, run, chunks).Sites[0]
		if len(site.Findings) != 1 || site.Findings[0] != (usage.Finding{Kind: usage.ShortLived, Bytes: 6_400_000, Chunks: 100_000, Share: 1}) ||
			site.Lifetime != abi.LifetimeTenMilliseconds {
			t.Errorf("the site has %+v and class %v", site.Findings, site.Lifetime)
		}
	})
}
