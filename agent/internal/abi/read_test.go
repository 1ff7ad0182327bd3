package abi_test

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

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

func example(sequence uint64) *abi.Snapshot {
	snapshot := abitest.History(30, func(seconds float64) float64 { return seconds * 1e6 })
	snapshot.Sequence, snapshot.Totals.LiveBytes, snapshot.Totals.RoutedSiteCount = sequence, sequence*1000, 7
	snapshot.Command, snapshot.SpillDirectory = "server", "/var/tmp"
	snapshot.SizeClasses = []abi.SizeClass{{SlotBytes: 48, LiveBytes: 96, FragmentationBytes: 48}}
	snapshot.LifetimeClasses = []abi.LifetimeClass{abi.LifetimeImmortal: {LiveBytes: 3, PredictedBytes: 2, HugePageBytes: 1}}
	snapshot.Mappings = []abi.Mapping{{Start: 1, End: 9, LoadBias: 1, Path: "/bin/server", BuildID: "0a1b"}}
	return snapshot
}

func read(segment []byte) (*abi.Snapshot, error) { return abi.Read(bytes.NewReader(segment)) }

func mustRead(t *testing.T, segment []byte) *abi.Snapshot {
	t.Helper()
	snapshot, err := read(segment)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func segmentOf(sections ...abitest.Section) []byte {
	return abitest.Assemble(abi.SegmentHeader{}, abitest.Slot(1, sections...))
}

func TestASnapshotReadsBackAsItWasWritten(t *testing.T) {
	want := example(3)
	got := mustRead(t, abitest.Segment(want))
	want.Header, want.Totals.Command, want.Totals.SpillDirectory = got.Header, got.Totals.Command, got.Totals.SpillDirectory
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTheNewerSlotWinsUnlessItIsTorn(t *testing.T) {
	for newer, sequences := range [][2]uint64{{5, 4}, {4, 5}} {
		segment := abitest.Segment(example(sequences[0]), example(sequences[1]))
		if got := mustRead(t, segment).Totals.LiveBytes; got != 5000 {
			t.Errorf("with both whole, read %d", got)
		}
		segment[abi.FirstSlotOffset+newer*abi.SlotBytes+200] ^= 1
		if got := mustRead(t, segment).Totals.LiveBytes; got != 4000 {
			t.Errorf("with the newer torn, read %d", got)
		}
	}
}

func TestRecordsAndSectionsMayGrowWithinAVersion(t *testing.T) {
	totals := abitest.Encode(example(1).Totals)
	classes := slices.Concat(abitest.Encode(abi.SizeClass{SlotBytes: 16}), []byte("more"), abitest.Encode(abi.SizeClass{SlotBytes: 32}), []byte("more"))
	got := mustRead(t, segmentOf(
		abitest.Section{Kind: 99, Count: 1, Data: []byte("from the future")},
		abitest.Section{Kind: abi.SectionKindTotals, Count: 1, Data: totals[:unsafe.Offsetof(abi.Totals{}.RoutedSiteCount)]},
		abitest.Section{Kind: abi.SectionKindSizeClasses, Count: 2, Data: classes}))
	if got.Totals.LiveBytes != 1000 || got.Totals.RoutedSiteCount != 0 || got.SizeClasses[1].SlotBytes != 32 {
		t.Errorf("got %+v", got)
	}
}

func TestABadSegmentGivesTheErrorForItsKind(t *testing.T) {
	good := abitest.Segment(example(1))
	with := func(offset int, value byte) []byte {
		segment := slices.Clone(good)
		segment[offset] = value
		return segment
	}
	totals := abitest.Section{Kind: abi.SectionKindTotals, Count: 1, Data: abitest.Encode(abi.Totals{})}
	one := func(kind abi.SectionKind, record any) abitest.Section {
		return abitest.Section{Kind: kind, Count: 1, Data: abitest.Encode(record)}
	}
	for name, c := range map[string]struct {
		segment []byte
		want    error
	}{
		"empty":            {nil, abi.ErrNotReady},
		"only a header":    {good[:32], abi.ErrNotReady},
		"unwritten slots":  {abitest.Assemble(abi.SegmentHeader{}, make([]byte, 64), make([]byte, 64)), abi.ErrNotReady},
		"half a header":    {good[:12], abi.ErrTruncated},
		"no slot":          {good[:1000], abi.ErrTruncated},
		"half a snapshot":  {good[:len(good)-9], abi.ErrTruncated},
		"newer":            {with(8, 2), abi.ErrNewerVersion},
		"another file":     {with(0, 'x'), abi.ErrCorrupt},
		"huge slots":       {with(19, 0xff), abi.ErrCorrupt},
		"a flipped bit":    {with(len(good)-1, good[len(good)-1]^1), abi.ErrCorrupt},
		"no totals":        {segmentOf(), abi.ErrCorrupt},
		"a stray string":   {segmentOf(one(abi.SectionKindTotals, abi.Totals{Command: abi.String{Offset: 1<<32 - 1, Bytes: 2}})), abi.ErrCorrupt},
		"too many frames":  {segmentOf(totals, one(abi.SectionKindSites, abi.Site{FrameCount: 33})), abi.ErrCorrupt},
		"a long build id":  {segmentOf(totals, one(abi.SectionKindModules, abi.Module{BuildIDBytes: 33})), abi.ErrCorrupt},
		"many, tiny sites": {segmentOf(totals, abitest.Section{Kind: abi.SectionKindSites, Count: 99999, Data: make([]byte, 99999)}), abi.ErrCorrupt},
	} {
		if _, err := read(c.segment); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestTheControlBlockHasTheAllocatorsLayout(t *testing.T) {
	if got := string(abi.EncodeControl(abi.ModeObserve)); got != "\x7fOAKUMCT\x01\x00\x00\x00\x01\x00\x00\x00" {
		t.Errorf("got %q", got)
	}
}

func checkReadOrRefused(t *testing.T, segment []byte) {
	_, _ = abi.ReadSurvey(bytes.NewReader(segment))
	snapshot, err := read(segment)
	if err == nil {
		analyze.Leaks(snapshot)
		return
	}
	kinds := []error{abi.ErrNotReady, abi.ErrTruncated, abi.ErrCorrupt, abi.ErrNewerVersion}
	if !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		t.Fatalf("an error of no known kind: %v", err)
	}
}

func FuzzAnySegmentIsReadOrRefused(f *testing.F) {
	slot := abitest.Slot(1, abitest.Sections(example(1))...)
	header := abi.SegmentHeader{Magic: abi.SegmentMagic, Version: 1, FirstSlotOffset: 32, SlotBytes: uint32(len(slot))}
	f.Add(slices.Concat(abitest.Encode(header), slot, slot))
	f.Fuzz(checkReadOrRefused)
}

func FuzzAnySnapshotWithAValidChecksumIsReadOrRefused(f *testing.F) {
	f.Add(abitest.Slot(1, abitest.Sections(example(1))...))
	f.Fuzz(func(t *testing.T, slot []byte) {
		checkReadOrRefused(t, abitest.Assemble(abi.SegmentHeader{}, abitest.Seal(slices.Concat(slot, make([]byte, 8)))))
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
	if got.Command != "shop" || got.SpillDirectory != "/var/tmp" || got.Totals.Mode != abi.ModeTolerate ||
		got.Totals.StaleAfterMs != 3000 || got.Totals.SpilledBytes != 205520896 || got.Totals.SamplesTotal != 1245 ||
		!strings.HasSuffix(got.Mappings[0].Path, "/shop") || len(got.Mappings[0].BuildID) != 40 {
		t.Errorf("got %+v and %+v", got.Totals, got.Mappings)
	}
	if leaks := analyze.Leaks(got); len(leaks) != 1 || math.Abs(leaks[0].GrowthBytesPerSecond/16384000-1) > 0.01 {
		t.Errorf("got %+v", leaks)
	}
}
