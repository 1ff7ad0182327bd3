package shm_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/shm"
	"oakum.io/oakum/agent/internal/shm/shmtest"
)

func example(sequence uint64) *shm.Snapshot {
	snapshot := shmtest.History(30, func(seconds float64) float64 { return seconds * 1e6 })
	snapshot.Sequence, snapshot.Totals.LiveBytes, snapshot.Totals.RoutedSiteCount = sequence, sequence*1000, 7
	snapshot.Command, snapshot.SpillDirectory = "server", "/var/tmp"
	snapshot.SizeClasses = []shm.SizeClass{{SlotBytes: 48, LiveBytes: 96, FragmentationBytes: 48}}
	snapshot.LifetimeClasses = []shm.LifetimeClass{shm.LifetimeImmortal: {LiveBytes: 3, PredictedBytes: 2, HugePageBytes: 1}}
	snapshot.Mappings = []shm.Mapping{{Start: 1, End: 9, LoadBias: 1, Path: "/bin/server", BuildID: "0a1b"}}
	return snapshot
}

func read(segment []byte) (*shm.Snapshot, error) { return shm.Read(bytes.NewReader(segment)) }

func mustRead(t *testing.T, segment []byte) *shm.Snapshot {
	t.Helper()
	snapshot, err := read(segment)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func segmentOf(sections ...shmtest.Section) []byte {
	return shmtest.Assemble(shm.SegmentHeader{}, shmtest.Slot(1, sections...))
}

func TestASnapshotReadsBackAsItWasWritten(t *testing.T) {
	want := example(3)
	got := mustRead(t, shmtest.Segment(want))
	want.Header, want.Totals.Command, want.Totals.SpillDirectory = got.Header, got.Totals.Command, got.Totals.SpillDirectory
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTheNewerSlotWinsUnlessItIsTorn(t *testing.T) {
	for newer, sequences := range [][2]uint64{{5, 4}, {4, 5}} {
		segment := shmtest.Segment(example(sequences[0]), example(sequences[1]))
		if got := mustRead(t, segment).Totals.LiveBytes; got != 5000 {
			t.Errorf("with both whole, read %d", got)
		}
		segment[shm.FirstSlotOffset+newer*shm.SlotBytes+200] ^= 1
		if got := mustRead(t, segment).Totals.LiveBytes; got != 4000 {
			t.Errorf("with the newer torn, read %d", got)
		}
	}
}

func TestRecordsAndSectionsMayGrowWithinAVersion(t *testing.T) {
	totals := shmtest.Encode(example(1).Totals)
	classes := slices.Concat(shmtest.Encode(shm.SizeClass{SlotBytes: 16}), []byte("more"), shmtest.Encode(shm.SizeClass{SlotBytes: 32}), []byte("more"))
	got := mustRead(t, segmentOf(
		shmtest.Section{Kind: 99, Count: 1, Data: []byte("from the future")},
		shmtest.Section{Kind: shm.SectionKindTotals, Count: 1, Data: totals[:unsafe.Offsetof(shm.Totals{}.RoutedSiteCount)]},
		shmtest.Section{Kind: shm.SectionKindSizeClasses, Count: 2, Data: classes}))
	if got.Totals.LiveBytes != 1000 || got.Totals.RoutedSiteCount != 0 || got.SizeClasses[1].SlotBytes != 32 {
		t.Errorf("got %+v", got)
	}
}

func TestABadSegmentGivesTheErrorForItsKind(t *testing.T) {
	good := shmtest.Segment(example(1))
	with := func(offset int, value byte) []byte {
		segment := slices.Clone(good)
		segment[offset] = value
		return segment
	}
	totals := shmtest.Section{Kind: shm.SectionKindTotals, Count: 1, Data: shmtest.Encode(shm.Totals{})}
	one := func(kind shm.SectionKind, record any) shmtest.Section {
		return shmtest.Section{Kind: kind, Count: 1, Data: shmtest.Encode(record)}
	}
	for name, c := range map[string]struct {
		segment []byte
		want    error
	}{
		"empty":            {nil, shm.ErrNotReady},
		"only a header":    {good[:32], shm.ErrNotReady},
		"unwritten slots":  {shmtest.Assemble(shm.SegmentHeader{}, make([]byte, 64), make([]byte, 64)), shm.ErrNotReady},
		"half a header":    {good[:12], shm.ErrTruncated},
		"no slot":          {good[:1000], shm.ErrTruncated},
		"half a snapshot":  {good[:len(good)-9], shm.ErrTruncated},
		"newer":            {with(8, 2), shm.ErrNewerVersion},
		"another file":     {with(0, 'x'), shm.ErrCorrupt},
		"huge slots":       {with(19, 0xff), shm.ErrCorrupt},
		"a flipped bit":    {with(len(good)-1, 0), shm.ErrCorrupt},
		"no totals":        {segmentOf(), shm.ErrCorrupt},
		"a stray string":   {segmentOf(one(shm.SectionKindTotals, shm.Totals{Command: shm.String{Offset: 1<<32 - 1, Bytes: 2}})), shm.ErrCorrupt},
		"too many frames":  {segmentOf(totals, one(shm.SectionKindSites, shm.Site{FrameCount: 33})), shm.ErrCorrupt},
		"a long build id":  {segmentOf(totals, one(shm.SectionKindModules, shm.Module{BuildIDBytes: 33})), shm.ErrCorrupt},
		"many, tiny sites": {segmentOf(totals, shmtest.Section{Kind: shm.SectionKindSites, Count: 99999, Data: make([]byte, 99999)}), shm.ErrCorrupt},
	} {
		if _, err := read(c.segment); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestTheControlBlockHasTheAllocatorsLayout(t *testing.T) {
	if got := string(shm.EncodeControl(shm.ModeObserve)); got != "\x7fOAKUMCT\x01\x00\x00\x00\x01\x00\x00\x00" {
		t.Errorf("got %q", got)
	}
}

func checkReadOrRefused(t *testing.T, segment []byte) {
	_, _ = shm.ReadSurvey(bytes.NewReader(segment))
	snapshot, err := read(segment)
	if err == nil {
		analyze.Leaks(snapshot)
		return
	}
	kinds := []error{shm.ErrNotReady, shm.ErrTruncated, shm.ErrCorrupt, shm.ErrNewerVersion}
	if !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		t.Fatalf("an error of no known kind: %v", err)
	}
}

func FuzzAnySegmentIsReadOrRefused(f *testing.F) {
	slot := shmtest.Slot(1, shmtest.Sections(example(1))...)
	header := shm.SegmentHeader{Magic: shm.SegmentMagic, Version: 1, FirstSlotOffset: 32, SlotBytes: uint32(len(slot))}
	f.Add(slices.Concat(shmtest.Encode(header), slot, slot))
	f.Fuzz(checkReadOrRefused)
}

func FuzzAnySnapshotWithAValidChecksumIsReadOrRefused(f *testing.F) {
	f.Add(shmtest.Slot(1, shmtest.Sections(example(1))...))
	f.Fuzz(func(t *testing.T, slot []byte) {
		checkReadOrRefused(t, shmtest.Assemble(shm.SegmentHeader{}, shmtest.Seal(slices.Concat(slot, make([]byte, 8)))))
	})
}

// The file is a real allocator's, of a program that leaks 16,384,000 bytes a second. Pods outlive
// agent upgrades, so it must stay readable and must never be written again.
func TestAVersion1SegmentFromTheRealAllocatorStaysReadable(t *testing.T) {
	compressed, err := os.ReadFile("testdata/version1.oakum.gz")
	if err != nil {
		t.Fatal(err)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		t.Fatal(err)
	}
	segment, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	got := mustRead(t, segment)
	if got.Command != "shop" || got.SpillDirectory != "/var/tmp" || got.Totals.Mode != shm.ModeTolerate ||
		got.Totals.StaleAfterMs != 3000 || got.Totals.SpilledBytes != 205520896 || got.Totals.SamplesTotal != 1245 ||
		!strings.HasSuffix(got.Mappings[0].Path, "/shop") || len(got.Mappings[0].BuildID) != 40 {
		t.Errorf("got %+v and %+v", got.Totals, got.Mappings)
	}
	if leaks := analyze.Leaks(got); len(leaks) != 1 || math.Abs(leaks[0].GrowthBytesPerSecond/16384000-1) > 0.01 {
		t.Errorf("got %+v", leaks)
	}
}
