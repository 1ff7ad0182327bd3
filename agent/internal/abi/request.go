package abi

import (
	"bytes"
	"encoding/binary"
	"io"
)

// EncodeScanRequest returns what goes at ScanRequestOffset, or is the whole of a request file.
func EncodeScanRequest(id uint64, flags uint32) []byte {
	raw, _ := binary.Append(nil, binary.LittleEndian, ScanRequest{Magic: ScanRequestMagic, ID: id, Flags: flags}) // Its size is fixed.
	return raw
}

// Copy returns as much of a segment as Read needs, and the snapshot that Read finds in it.
func Copy(segment io.ReaderAt) ([]byte, *Snapshot, error) {
	raw := make([]byte, FirstSlotOffset+2*SlotBytes)
	n, err := readAt(segment, raw, 0)
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := Read(bytes.NewReader(raw[:n]))
	return raw[:n], snapshot, err
}
