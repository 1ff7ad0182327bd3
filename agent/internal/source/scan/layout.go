// Code generated from allocator/abi/snapshot.h. DO NOT EDIT.

package scan

const SavedMagic = 0x4e53_4d55_4b41_4f7f // "\x7fOAKUMSN"
const SavedVersion = 1
const MaxSavedRecordBytes = 65536

type SavedKind uint32

const (
	SavedKindSpan         SavedKind = 1 // a SavedSpan, then a SavedSlots for every 64 of its slots
	SavedKindPointers     SavedKind = 2 // SavedPointer records, in no order; one may repeat
	SavedKindSamples      SavedKind = 3 // SavedSample records
	SavedKindSites        SavedKind = 4 // SavedSite records
	SavedKindEnd          SavedKind = 5 // one SavedEnd
	SavedKindStaleSamples SavedKind = 6 // SavedSample records that weigh only what is estimated to be stale
)

func (v SavedKind) String() string {
	switch v {
	case SavedKindSpan:
		return "span"
	case SavedKindPointers:
		return "pointers"
	case SavedKindSamples:
		return "samples"
	case SavedKindSites:
		return "sites"
	case SavedKindEnd:
		return "end"
	case SavedKindStaleSamples:
		return "stale_samples"
	}
	return "unknown"
}

type SavedHeader struct {
	Magic       uint64
	Version     uint32
	Reserved    uint32
	RequestID   uint64 // of the ScanRequest
	TakenUnixMs uint64
}

type SavedRecord struct {
	Kind  SavedKind
	Bytes uint32 // of the payload
}

// Slot n starts at start + n * slot_bytes.
type SavedSpan struct {
	Start     uint64
	SlotBytes uint64
	SiteID    uint64 // 0 in the fast heap, where only samples have a site
	SlotCount uint32
	BusyKib   uint32 // in a span with one slot, which is stale: the part of it that is not
}

// A bit for each slot, lowest first.
type SavedSlots struct {
	Live    uint64 // it holds an object, which counts in the totals
	Stale   uint64 // the object is live and stale
	Retired uint64 // freed and in quarantine: it does not count, but its pointers do
}

// Both ends are the starts of live or retired slots.
type SavedPointer struct {
	From uint64 // 0 for a root
	To   uint64
}

// An object of the fast heap that stands for many.
type SavedSample struct {
	Address     uint64
	SiteID      uint64
	WeightBytes uint64
}

// Bytes of slots times requested_bytes / slot_bytes are the bytes that the program asked for.
type SavedSite struct {
	ID             uint64
	RequestedBytes uint64
	SlotBytes      uint64
}

type SavedEnd struct {
	// What the process's own marker found, by slot size.
	ReachableBytes   uint64
	UnreachableBytes uint64
	Reserved         uint32
	CRC32            uint32 // IEEE, of all the bytes before this field
}
