// Package abitest writes synthetic stats segments for tests. It encodes with encoding/binary so as to
// check abi's own way of decoding.
// Imports: abi.
package abitest

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"

	"oakum.io/oakum/agent/internal/abi"
)

// Section is one part of a snapshot: Count records, of equal size, in Data.
type Section struct {
	Kind  abi.SectionKind
	Count int
	Data  []byte
}

// Segment returns a whole segment that holds one or two snapshots. The first one's Header gives the
// pid and start time, and its Survey fills the survey slot; a Sequence of 0 is taken as 1.
func Segment(snapshots ...*abi.Snapshot) []byte {
	var slots [][]byte
	for _, snapshot := range snapshots {
		slots = append(slots, Slot(max(snapshot.Sequence, 1), Sections(snapshot)...))
	}
	if survey := snapshots[0].Survey; survey != nil {
		slots = append(slots, nil)[:2]
		slots = append(slots, Slot(1, Section{abi.SectionKindSiteLifetimes, len(survey), Encode(survey)}))
	}
	return Assemble(snapshots[0].Header, slots...)
}

// Assemble puts encoded slots behind a header, whose layout fields it fills in.
func Assemble(header abi.SegmentHeader, slots ...[]byte) []byte {
	header.Magic, header.Version = abi.SegmentMagic, max(header.Version, abi.Version)
	header.FirstSlotOffset, header.SlotBytes = abi.FirstSlotOffset, abi.SlotBytes
	segment := Encode(header)
	for i, slot := range slots {
		segment = append(segment, make([]byte, abi.FirstSlotOffset+i*abi.SlotBytes-len(segment))...)
		segment = append(segment, slot...)
	}
	return segment
}

// Sections returns the parts of a snapshot as the allocator lays them out.
func Sections(snapshot *abi.Snapshot) []Section {
	var texts []byte
	intern := func(text string) abi.String {
		texts = append(texts, text...)
		return abi.String{Offset: uint32(len(texts) - len(text)), Bytes: uint32(len(text))}
	}
	totals := snapshot.Totals
	totals.Command, totals.SpillDirectory = intern(snapshot.Command), intern(snapshot.SpillDirectory)
	var modules []abi.Module
	var lines []abi.SourceLine
	for _, mapping := range snapshot.Mappings {
		if source := mapping.Source; source != (abi.Source{}) {
			lines = append(lines, abi.SourceLine{Frame: mapping.End, Function: intern(source.Function), File: intern(source.File), Line: uint32(source.Line)})
			continue
		}
		module := abi.Module{Start: mapping.Start, End: mapping.End, LoadBias: mapping.LoadBias, Path: intern(mapping.Path)}
		n, err := hex.Decode(module.BuildID[:], []byte(mapping.BuildID))
		if err != nil {
			panic(err)
		}
		module.BuildIDBytes = uint32(n)
		modules = append(modules, module)
	}
	return []Section{
		{abi.SectionKindTotals, 1, Encode(totals)},
		{abi.SectionKindSizeClasses, len(snapshot.SizeClasses), Encode(snapshot.SizeClasses)},
		{abi.SectionKindHistoryClock, 1, Encode(snapshot.Clock)},
		{abi.SectionKindLifetimeClasses, len(snapshot.LifetimeClasses), Encode(snapshot.LifetimeClasses)},
		{abi.SectionKindSites, len(snapshot.Sites), Encode(snapshot.Sites)},
		{abi.SectionKindModules, len(modules), Encode(modules)},
		{abi.SectionKindStrings, len(texts), texts},
		{abi.SectionKindSourceLines, len(lines), Encode(lines)},
		{abi.SectionKindRuntime, 1, Encode(snapshot.Runtime)},
	}
}

// Slot returns one snapshot with a valid checksum.
func Slot(sequence uint64, sections ...Section) []byte {
	table := make([]abi.Section, len(sections))
	start := binary.Size(abi.SnapshotHeader{}) + binary.Size(table)
	var body []byte
	for i, section := range sections {
		table[i] = abi.Section{
			Kind: section.Kind, Offset: uint32(start + len(body)),
			RecordCount: uint32(section.Count), RecordBytes: uint32(len(section.Data) / max(section.Count, 1)),
		}
		body = append(body, section.Data...)
	}
	slot := Encode(abi.SnapshotHeader{Sequence: sequence, SectionCount: uint32(len(sections))})
	return Seal(append(append(slot, Encode(table)...), body...))
}

// Seal corrects the length and checksum of a slot that has been changed.
func Seal(slot []byte) []byte {
	binary.LittleEndian.PutUint32(slot[4:], uint32(len(slot)))
	binary.LittleEndian.PutUint32(slot, crc32.ChecksumIEEE(slot[4:]))
	return slot
}

// Encode returns the bytes of a record, or of a slice of records.
func Encode(records any) []byte {
	raw, err := binary.Append(nil, binary.LittleEndian, records)
	if err != nil {
		panic(err)
	}
	return raw
}
