package abi

import "unsafe"

// record lists the generated structs. They hold only numbers and no padding, and oakum runs only on
// little-endian machines, so their memory is their encoding.
type record interface {
	SegmentHeader | SnapshotHeader | Section | Totals | SizeClass | HistoryClock | Site | Module | Control |
		LifetimeClass | SiteLifetime | Prediction | SourceLine | RuntimeSummary |
		UsageFileHeader | UsageSummary | UsageSite | UsageInterval | UsageChunk | uint64
}

func bytesOf[T record](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func sizeOf[T record]() int {
	var value T
	return int(unsafe.Sizeof(value))
}

// decodeRecord ignores fields that it does not know, and leaves those that raw lacks at zero.
func decodeRecord[T record](raw []byte) T {
	var value T
	copy(bytesOf(&value), raw)
	return value
}
