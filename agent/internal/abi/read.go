// Package abi reads the allocator's stats segment and encodes its control block. A segment is untrusted:
// any bytes give a snapshot or an error, at a cost bounded by SlotBytes.
// Imports: none.
package abi

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
)

// Every error of Read wraps one of these, or else comes from the file.
var (
	ErrNotReady     = errors.New("the stats segment has no snapshot yet")
	ErrTruncated    = errors.New("the stats segment is truncated")
	ErrCorrupt      = errors.New("the stats segment is corrupt")
	ErrNewerVersion = errors.New("the stats segment is from a newer allocator")
)

const (
	checksumBytes = 4
	// The writer changes one slot a second, so a second try fails only if the damage is real.
	readAttempts = 2
)

var slotBuffers = sync.Pool{New: func() any { return new([SlotBytes]byte) }}

// Read returns the newest whole snapshot. It takes no lock and never waits for the writer.
func Read(segment io.ReaderAt) (*Snapshot, error) {
	header, err := ReadHeader(segment)
	if err != nil {
		return nil, err
	}
	buffer := slotBuffers.Get().(*[SlotBytes]byte)
	defer slotBuffers.Put(buffer)
	for range readAttempts {
		var snapshot *Snapshot
		if snapshot, err = readNewest(segment, header, buffer[:header.SlotBytes]); err == nil {
			snapshot.Header = header
			return snapshot, nil
		}
	}
	return nil, err
}

// ReadHeader returns the part of a segment that never changes.
func ReadHeader(segment io.ReaderAt) (SegmentHeader, error) {
	raw := make([]byte, sizeOf[SegmentHeader]())
	n, err := readAt(segment, raw, 0)
	header := decodeRecord[SegmentHeader](raw[:n])
	switch {
	case err != nil:
		return header, err
	case header == SegmentHeader{}:
		return header, ErrNotReady
	case n < len(raw):
		return header, fmt.Errorf("%w: it has %d bytes", ErrTruncated, n)
	case header.Magic != SegmentMagic:
		return header, corrupt("it does not start with oakum's magic number")
	case header.Version > Version:
		return header, fmt.Errorf("%w: it has version %d and this oakum reads version %d; upgrade oakum",
			ErrNewerVersion, header.Version, Version)
	case header.Version == 0:
		return header, corrupt("its version is 0")
	case header.FirstSlotOffset < uint32(len(raw)), header.SlotBytes > SlotBytes,
		int(header.SlotBytes) < sizeOf[SnapshotHeader]():
		return header, corrupt("slots of %d bytes at offset %d", header.SlotBytes, header.FirstSlotOffset)
	}
	return header, nil
}

type slot struct {
	offset   int64
	sequence uint64
}

func readNewest(segment io.ReaderAt, header SegmentHeader, buffer []byte) (*Snapshot, error) {
	failure := ErrNotReady
	var slots [2]slot
	for i := range slots {
		slots[i].offset = int64(header.FirstSlotOffset) + int64(i)*int64(header.SlotBytes)
		n, err := readAt(segment, buffer[:sizeOf[SnapshotHeader]()], slots[i].offset)
		if err != nil {
			return nil, err
		}
		if n == sizeOf[SnapshotHeader]() {
			slots[i].sequence = decodeRecord[SnapshotHeader](buffer).Sequence
		} else if i == 0 && endsBeforeFirstSnapshot(segment, n) {
			failure = fmt.Errorf("%w: it ends before its first snapshot", ErrTruncated)
		}
	}
	if slots[1].sequence > slots[0].sequence {
		slots[0], slots[1] = slots[1], slots[0]
	}
	for _, slot := range slots {
		if slot.sequence == 0 {
			break
		}
		raw, err := readSlot(segment, slot.offset, buffer)
		if err == nil {
			var snapshot *Snapshot
			if snapshot, err = decodeSnapshot(raw); err == nil {
				return snapshot, nil
			}
		}
		failure = err
	}
	return nil, failure
}

// A file that holds just its header is about to get a snapshot; a longer one was cut short.
func endsBeforeFirstSnapshot(segment io.ReaderAt, slotBytesRead int) bool {
	n, _ := segment.ReadAt(make([]byte, 1), int64(sizeOf[SegmentHeader]()))
	return slotBytesRead > 0 || n > 0
}

// readSlot returns the bytes of a slot's snapshot, in buffer, if they are whole.
func readSlot(segment io.ReaderAt, offset int64, buffer []byte) ([]byte, error) {
	headerBytes := sizeOf[SnapshotHeader]()
	if _, err := readAt(segment, buffer[:headerBytes], offset); err != nil {
		return nil, err
	}
	header := decodeRecord[SnapshotHeader](buffer)
	if int(header.Bytes) < headerBytes || int(header.Bytes) > len(buffer) {
		return nil, corrupt("a snapshot claims %d bytes", header.Bytes)
	}
	raw := buffer[:header.Bytes]
	n, err := readAt(segment, raw[headerBytes:], offset+int64(headerBytes))
	switch {
	case err != nil:
		return nil, err
	case headerBytes+n < len(raw):
		return nil, fmt.Errorf("%w: a snapshot has %d of its %d bytes", ErrTruncated, headerBytes+n, len(raw))
	case crc32.ChecksumIEEE(raw[checksumBytes:]) != header.CRC32:
		return nil, corrupt("a snapshot does not match its checksum")
	}
	return raw, nil
}

// readAt is ReadAt for callers that judge a short read by its length.
func readAt(segment io.ReaderAt, into []byte, offset int64) (int, error) {
	n, err := segment.ReadAt(into, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, fmt.Errorf("reading the stats segment: %w", err)
	}
	return n, nil
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}
