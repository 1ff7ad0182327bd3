package scan_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/source/scan"
	"oakum.io/oakum/agent/internal/symbolize"
)

const siteID = 1

type object struct {
	address, bytes          uint64
	watched, stale, retired bool
}

// A heap is a made-up graph, whose one site owns every other span.
type heap struct {
	spans    [][]byte
	objects  []object
	pointers []scan.SavedPointer
}

func record(kind scan.SavedKind, payload []byte) []byte {
	return append(abitest.Encode(scan.SavedRecord{Kind: kind, Bytes: uint32(len(payload))}), payload...)
}

func randomHeap(random *rand.Rand, spans int) *heap {
	h := new(heap)
	for i := range uint64(spans) {
		span := scan.SavedSpan{Start: (i + 1) << 20, SlotBytes: 16 * (1 + random.Uint64N(64)), SiteID: i % 2 * siteID, SlotCount: 1 + random.Uint32N(200)}
		words := make([]scan.SavedSlots, (span.SlotCount+63)/64)
		for slot := range uint64(span.SlotCount) {
			made := object{address: span.Start + slot*span.SlotBytes, bytes: span.SlotBytes, watched: span.SiteID != 0}
			switch word, bit := &words[slot/64], uint64(1)<<(slot%64); random.IntN(6) {
			case 0:
				continue
			case 1:
				word.Retired, made.retired = word.Retired|bit, true
			case 2:
				word.Live, word.Stale, made.stale = word.Live|bit, word.Stale|bit, true
			default:
				word.Live |= bit
			}
			h.objects = append(h.objects, made)
		}
		h.spans = append(h.spans, record(scan.SavedKindSpan, append(abitest.Encode(span), abitest.Encode(words)...)))
	}
	some := func() uint64 { return h.objects[random.IntN(len(h.objects))].address }
	for i := range 3 * len(h.objects) / 2 {
		if h.pointers = append(h.pointers, scan.SavedPointer{From: some(), To: some()}); i%50 == 0 {
			h.pointers[i].From = 0
		}
	}
	return h
}

// reached follows pointers until nothing changes.
func (h *heap) reached() map[uint64]bool {
	reached := map[uint64]bool{0: true}
	for before := 0; before != len(reached); {
		before = len(reached)
		for _, pointer := range h.pointers {
			if reached[pointer.From] {
				reached[pointer.To] = true
			}
		}
	}
	return reached
}

func (h *heap) records() [][]byte {
	records := append(slices.Clone(h.spans), record(99, make([]byte, 8)))
	for part := range slices.Chunk(h.pointers, scan.MaxSavedRecordBytes/16) {
		records = append(records, record(scan.SavedKindPointers, abitest.Encode(part)))
	}
	return records
}

func graphOf(end scan.SavedEnd, records ...[]byte) []byte {
	graph := slices.Concat(abitest.Encode(scan.SavedHeader{Magic: scan.SavedMagic, Version: scan.SavedVersion}), slices.Concat(records...),
		record(scan.SavedKindEnd, abitest.Encode(end)))
	binary.LittleEndian.PutUint32(graph[len(graph)-4:], crc32.ChecksumIEEE(graph[:len(graph)-4]))
	return graph
}

func save(out io.Writer, graph *io.SectionReader) error {
	snapshot := abitest.History(9, func(float64) float64 { return 1 << 20 })
	snapshot.Totals.ProvedUptimeMs, snapshot.Sites[0].ID = 9000, siteID
	return scan.Save(out, bytes.NewReader(abitest.Segment(snapshot)), graph, func([][]symbolize.Call) ([][]symbolize.Frame, map[string]error) {
		return [][]symbolize.Frame{{{Function: "lose", File: "a.c", Line: 3}}}, nil
	})
}

func fileOf(t testing.TB, graph []byte) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := save(&file, io.NewSectionReader(bytes.NewReader(graph), 0, int64(len(graph)))); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}
