package abi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Usage is one snapshot of the records of usage.h. Every index in it is in range.
type Usage struct {
	Summary   UsageSummary
	Command   string
	Sites     []UsageSite
	Frames    []uint64
	Intervals []UsageInterval
	Chunks    []UsageChunk
	Mappings  []Mapping
}

// Stack returns the return addresses of one of the sites, innermost first.
func (u *Usage) Stack(site int) []uint64 {
	return u.Frames[u.Sites[site].FirstFrame:][:u.Sites[site].FrameCount]
}

// ReadUsage returns what a process has learnt from watching accesses. It gives ErrNotReady until
// there is something, which there may never be, and ErrCorrupt while it is being rewritten.
func ReadUsage(segment io.ReaderAt) (*Usage, error) {
	return readLoneSlot(segment, UsageSlot, decodeUsage)
}

// IsUsageFile reports whether data starts as the file that a process writes to OAKUM_USAGE_FILE.
func IsUsageFile(data []byte) bool {
	return bytes.HasPrefix(data, binary.LittleEndian.AppendUint64(nil, UsageMagic))
}

// DecodeUsageFile also returns the process's stats, or nil if the file has none.
func DecodeUsageFile(data []byte) (*Usage, *Snapshot, error) {
	usage, snapshot, err := decodeUsageFile(data)
	if err != nil { // The decoders that it shares speak of a segment.
		return nil, nil, errors.New(strings.Replace(err.Error(), "the stats segment", "the usage file", 1))
	}
	return usage, snapshot, nil
}

func decodeUsageFile(data []byte) (*Usage, *Snapshot, error) {
	header := decodeRecord[UsageFileHeader](data)
	switch {
	case header.Magic != UsageMagic:
		return nil, nil, corrupt("it does not start with oakum's magic number")
	case header.Version > UsageVersion:
		return nil, nil, fmt.Errorf("%w: it has version %d and this oakum reads version %d; upgrade oakum",
			ErrNewerVersion, header.Version, UsageVersion)
	case max(int(header.SnapshotOffset), sizeOf[UsageFileHeader]())+sizeOf[SnapshotHeader]() > len(data):
		return nil, nil, fmt.Errorf("%w: it has %d bytes", ErrTruncated, len(data))
	}
	slot := data[header.SnapshotOffset:]
	if claimed := decodeRecord[SnapshotHeader](slot).Bytes; int(claimed) > len(slot) {
		return nil, nil, fmt.Errorf("%w: a snapshot has %d of its %d bytes", ErrTruncated, len(slot), claimed)
	}
	raw, err := readSlot(bytes.NewReader(slot), 0, slot)
	if err != nil {
		return nil, nil, err
	}
	usage, err := decodeUsage(raw)
	if err != nil {
		return nil, nil, err
	}
	if sections, _ := decodeSections(raw); sections[SectionKindTotals].RecordCount == 0 {
		return usage, nil, nil
	}
	snapshot, err := decodeSnapshot(raw)
	return usage, snapshot, err
}

func decodeUsage(raw []byte) (*Usage, error) {
	sections, err := decodeSections(raw)
	if err != nil {
		return nil, err
	}
	summaries := usageRecords[UsageSummary](sections, UsageSectionSummary, &err)
	usage := &Usage{
		Sites:     usageRecords[UsageSite](sections, UsageSectionSites, &err),
		Frames:    usageRecords[uint64](sections, UsageSectionFrames, &err),
		Intervals: usageRecords[UsageInterval](sections, UsageSectionIntervals, &err),
		Chunks:    usageRecords[UsageChunk](sections, UsageSectionChunks, &err),
	}
	if err != nil {
		return nil, err
	}
	if len(summaries) == 0 {
		return nil, corrupt("a usage snapshot has no summary")
	}
	texts := stringTable{all: string(sections[SectionKindStrings].raw)}
	usage.Summary, usage.Command = summaries[0], texts.get(summaries[0].Command)
	if usage.Mappings, err = decodeMappings(sections, &texts); err != nil {
		return nil, err
	}
	return usage, usage.checkIndices()
}

// usageRecords refuses tiny records, of which a small file could claim enough to fill the memory.
func usageRecords[T record](sections map[SectionKind]section, kind UsageSection, err *error) []T {
	s := sections[SectionKind(kind)]
	if s.RecordCount > 0 && 2*int(s.RecordBytes) < sizeOf[T]() {
		*err = corrupt("the usage %s section has records of %d bytes", kind, s.RecordBytes)
		return nil
	}
	return decodeRecords[T](s)
}

func (u *Usage) checkIndices() error {
	for i := range u.Sites {
		if site := &u.Sites[i]; site.FrameCount > MaxFrames || int(site.FirstFrame)+int(site.FrameCount) > len(u.Frames) {
			return corrupt("a site claims %d frames from number %d, of %d", site.FrameCount, site.FirstFrame, len(u.Frames))
		}
	}
	var highest uint32
	for i := range u.Intervals {
		highest = max(highest, u.Intervals[i].Site)
	}
	for i := range u.Chunks {
		highest = max(highest, u.Chunks[i].Site)
	}
	if len(u.Intervals)+len(u.Chunks) > 0 && int(highest) >= len(u.Sites) {
		return corrupt("a record belongs to site %d, of %d", highest, len(u.Sites))
	}
	return nil
}

// readLoneSlot reads a slot that is rewritten in place.
func readLoneSlot[T any](segment io.ReaderAt, slot int64, decode func([]byte) (T, error)) (none T, err error) {
	header, err := ReadHeader(segment)
	if err != nil {
		return none, err
	}
	buffer := slotBuffers.Get().(*[SlotBytes]byte)
	defer slotBuffers.Put(buffer)
	offset := int64(header.FirstSlotOffset) + slot*int64(header.SlotBytes)
	n, err := readAt(segment, buffer[:sizeOf[SnapshotHeader]()], offset)
	if err != nil {
		return none, err
	}
	if decodeRecord[SnapshotHeader](buffer[:n]).Sequence == 0 {
		return none, ErrNotReady
	}
	var raw []byte
	for range readAttempts {
		if raw, err = readSlot(segment, offset, buffer[:header.SlotBytes]); err == nil {
			return decode(raw)
		}
	}
	return none, err
}
