package abi

import (
	"cmp"
	"slices"
	"unsafe"
)

// The size of a control file with no predictions, and with MaxPredictions.
const (
	ControlHeaderBytes = int(unsafe.Sizeof(Control{}))
	MaxControlBytes    = ControlHeaderBytes + MaxPredictions*int(unsafe.Sizeof(Prediction{}))
)

// EncodeControl returns the whole of a control file. ModeObserve is the kill switch, and ModeUnset
// leaves each process in its configured mode. Of the predictions, only the first MaxPredictions count,
// and only the first for each site.
func EncodeControl(ceiling Mode, predictions ...Prediction) []byte {
	predictions = slices.Clone(predictions[:min(len(predictions), MaxPredictions)])
	slices.SortStableFunc(predictions, func(a, b Prediction) int { return cmp.Compare(a.SiteID, b.SiteID) })
	predictions = slices.CompactFunc(predictions, func(a, b Prediction) bool { return a.SiteID == b.SiteID })
	raw := bytesOf(&Control{Magic: ControlMagic, Version: Version, ModeCeiling: ceiling})
	for i := range predictions {
		raw = append(raw, bytesOf(&predictions[i])...)
	}
	return raw
}

// DecodeControl undoes EncodeControl. Any other file counts as an empty one.
func DecodeControl(raw []byte) (ceiling Mode, predictions []Prediction) {
	control := decodeRecord[Control](raw)
	if len(raw) < ControlHeaderBytes || control.Magic != ControlMagic || control.Version != Version {
		return ModeUnset, nil
	}
	size := sizeOf[Prediction]()
	for rest := raw[ControlHeaderBytes:min(len(raw), MaxControlBytes)]; len(rest) >= size; rest = rest[size:] {
		predictions = append(predictions, decodeRecord[Prediction](rest))
	}
	return control.ModeCeiling, predictions
}
