package abi

import (
	"encoding/hex"
	"slices"
)

// Snapshot is one consistent view of a process's heap. Its strings come from the process as they are:
// they need not be UTF-8, and may hold control characters.
type Snapshot struct {
	Header         SegmentHeader
	Sequence       uint64
	Totals         Totals
	Command        string
	SpillDirectory string
	SizeClasses    []SizeClass
	Clock          HistoryClock
	Sites          []Site
	Mappings       []Mapping
	Runtime        RuntimeSummary
	// LifetimeClasses is indexed by Lifetime. It has LifetimeCount entries.
	LifetimeClasses []LifetimeClass
	// Survey is not part of what Read returns: a caller that needs it fills it in from ReadSurvey.
	Survey []SiteLifetime
}

// Mapping is a Module with its path and build id looked up, or else one SourceLine.
type Mapping struct {
	Start, End, LoadBias uint64
	Path                 string
	BuildID              string // in hexadecimal; empty if the file has none
	Source               Source
}

// Stacks returns the return addresses of each site.
func (s *Snapshot) Stacks() [][]uint64 {
	stacks := make([][]uint64, len(s.Sites))
	for i := range stacks {
		stacks[i] = s.Sites[i].Stack()
	}
	return stacks
}

// Stack returns the site's return addresses, innermost first.
func (s *Site) Stack() []uint64 { return s.Frames[:min(s.FrameCount, MaxFrames)] }

// MaxSizeClasses is far more than any allocator has.
const MaxSizeClasses = 1024

const (
	maxLifetimeClasses = 64
	maxPathBytes       = 4096
)

type section struct {
	Section
	raw []byte
}

func decodeSnapshot(raw []byte) (*Snapshot, error) {
	sections, err := decodeSections(raw)
	if err != nil {
		return nil, err
	}
	if totals := sections[SectionKindTotals]; totals.RecordCount != 1 {
		return nil, corrupt("a snapshot has %d totals records", totals.RecordCount)
	}
	snapshot := &Snapshot{
		Sequence:    decodeRecord[SnapshotHeader](raw).Sequence,
		Totals:      decodeRecords[Totals](sections[SectionKindTotals])[0],
		SizeClasses: decodeRecords[SizeClass](sections[SectionKindSizeClasses]),
		Sites:       decodeRecords[Site](sections[SectionKindSites]),
	}
	if clocks := decodeRecords[HistoryClock](sections[SectionKindHistoryClock]); len(clocks) > 0 {
		snapshot.Clock = clocks[0]
	}
	if runtimes := decodeRecords[RuntimeSummary](sections[SectionKindRuntime]); len(runtimes) > 0 {
		snapshot.Runtime = runtimes[0]
	}
	if classes := decodeRecords[LifetimeClass](sections[SectionKindLifetimeClasses]); len(classes) > 0 {
		snapshot.LifetimeClasses = make([]LifetimeClass, LifetimeCount)
		copy(snapshot.LifetimeClasses, classes)
	}
	for i := range snapshot.Sites {
		if count := snapshot.Sites[i].FrameCount; count > MaxFrames {
			return nil, corrupt("a site claims %d frames", count)
		}
	}

	texts := stringTable{all: string(sections[SectionKindStrings].raw)}
	snapshot.Command = texts.get(snapshot.Totals.Command)
	snapshot.SpillDirectory = texts.get(snapshot.Totals.SpillDirectory)
	if snapshot.Mappings, err = decodeMappings(sections, &texts); err != nil {
		return nil, err
	}
	return snapshot, nil
}

// decodeMappings also returns the error of any earlier string.
func decodeMappings(sections map[SectionKind]section, texts *stringTable) (mappings []Mapping, err error) {
	mappings = slices.Grow(mappings, int(sections[SectionKindModules].RecordCount+sections[SectionKindSourceLines].RecordCount))
	for _, module := range decodeRecords[Module](sections[SectionKindModules]) {
		if module.BuildIDBytes > MaxBuildIDBytes {
			return nil, corrupt("a module claims a build id of %d bytes", module.BuildIDBytes)
		}
		mappings = append(mappings, Mapping{
			Start: module.Start, End: module.End, LoadBias: module.LoadBias,
			Path:    texts.get(module.Path),
			BuildID: hex.EncodeToString(module.BuildID[:module.BuildIDBytes]),
		})
	}
	mappings = appendSourceLines(mappings, sections[SectionKindSourceLines], texts)
	return mappings, texts.err
}

// The limits matter because a one-byte record decodes to a whole struct.
var maxRecords = map[SectionKind]uint32{
	SectionKindTotals:          1,
	SectionKindSizeClasses:     MaxSizeClasses,
	SectionKindSites:           MaxSites,
	SectionKindModules:         MaxModules,
	SectionKindStrings:         MaxStringBytes,
	SectionKindHistoryClock:    1,
	SectionKindLifetimeClasses: maxLifetimeClasses,
	SectionKindSiteLifetimes:   MaxSiteLifetimes,
	SectionKindSourceLines:     MaxSourceLines,
	SectionKindRuntime:         1,

	SectionKind(UsageSectionSummary):   1,
	SectionKind(UsageSectionSites):     MaxUsageSites,
	SectionKind(UsageSectionFrames):    MaxUsageSites * MaxFrames,
	SectionKind(UsageSectionIntervals): MaxUsageIntervals,
	SectionKind(UsageSectionChunks):    MaxUsageChunks,
}

func decodeSections(raw []byte) (map[SectionKind]section, error) {
	header, table := decodeRecord[SnapshotHeader](raw), raw[sizeOf[SnapshotHeader]():]
	if header.SectionCount > MaxSections || int(header.SectionCount)*sizeOf[Section]() > len(table) {
		return nil, corrupt("a snapshot claims %d sections", header.SectionCount)
	}
	sections := make(map[SectionKind]section, len(maxRecords))
	for i := range int(header.SectionCount) {
		entry := decodeRecord[Section](table[i*sizeOf[Section]():])
		limit, known := maxRecords[entry.Kind]
		if !known || entry.RecordCount == 0 {
			continue
		}
		if entry.RecordCount > limit || entry.RecordBytes == 0 {
			return nil, corrupt("the %s section claims %d records of %d bytes", entry.Kind, entry.RecordCount, entry.RecordBytes)
		}
		end := uint64(entry.Offset) + uint64(entry.RecordCount)*uint64(entry.RecordBytes)
		if end > uint64(len(raw)) {
			return nil, corrupt("the %s section ends outside its snapshot", entry.Kind)
		}
		sections[entry.Kind] = section{entry, raw[entry.Offset:end]}
	}
	return sections, nil
}

func decodeRecords[T record](s section) []T {
	if s.RecordCount == 0 {
		return nil
	}
	records := make([]T, s.RecordCount)
	for i := range records {
		copy(bytesOf(&records[i]), s.raw[i*int(s.RecordBytes):][:s.RecordBytes])
	}
	return records
}

type stringTable struct {
	all string
	err error
}

func (t *stringTable) get(s String) string {
	end := uint64(s.Offset) + uint64(s.Bytes)
	if s.Bytes > maxPathBytes || end > uint64(len(t.all)) {
		t.err = corrupt("a string of %d bytes at offset %d is too long or outside its section", s.Bytes, s.Offset)
		return ""
	}
	return t.all[s.Offset:end]
}
