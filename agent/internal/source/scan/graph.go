package scan

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"sort"
)

const (
	slotsPerWord = 64
	maxSlots     = 1 << 30
	// No address space is larger, and sums over spans within it cannot overflow.
	addressLimit = 1 << 57
	pointerBytes = 16
	crcBytes     = 4
)

// A slot numbers the heap's slots in order of address. Each span starts at a multiple of slotsPerWord.
type slot uint32

type span struct {
	SavedSpan
	first slot
}

// An edge is a pointer, in a list of those that one object holds. Edge 0 ends a list.
type edge struct {
	to   slot
	next uint32
}

// A graph is a saved heap.
type graph struct {
	spans     []span
	words     []SavedSlots
	rootEdge  uint32
	firstEdge []uint32 // by slot; nil until the spans are all known
	edges     []edge
	samples   []SavedSample
	stale     []SavedSample
	sites     map[uint64]SavedSite
	end       SavedEnd
}

func readGraph(file io.Reader) (*graph, error) {
	var header SavedHeader
	checksum := crc32.NewIEEE()
	summed := io.TeeReader(file, checksum)
	if err := binary.Read(summed, binary.LittleEndian, &header); err != nil {
		return nil, damage(err)
	}
	switch {
	case header.Magic != SavedMagic || header.Version == 0:
		return nil, corrupt("its graph does not start with oakum's magic number")
	case header.Version > SavedVersion:
		return nil, newer(int(header.Version), SavedVersion)
	}
	g := &graph{edges: make([]edge, 1), sites: map[uint64]SavedSite{}}
	buffer := make([]byte, MaxSavedRecordBytes)
	for {
		var record SavedRecord
		if err := binary.Read(summed, binary.LittleEndian, &record); err != nil {
			return nil, damage(err)
		}
		if record.Bytes > MaxSavedRecordBytes {
			return nil, corrupt("a record claims %d bytes", record.Bytes)
		}
		payload := buffer[:record.Bytes]
		if _, err := io.ReadFull(file, payload); err != nil {
			return nil, damage(err)
		}
		if record.Kind == SavedKindEnd {
			return g, g.finish(payload, checksum.Sum32())
		}
		checksum.Write(payload)
		if err := g.add(record.Kind, payload); err != nil {
			return nil, err
		}
	}
}

func (g *graph) add(kind SavedKind, payload []byte) error {
	switch kind {
	case SavedKindSpan:
		return g.addSpan(payload)
	case SavedKindPointers:
		return g.addPointers(payload)
	case SavedKindSamples:
		samples, err := decodeAll[SavedSample](kind, payload)
		g.samples = append(g.samples, samples...)
		return err
	case SavedKindStaleSamples:
		samples, err := decodeAll[SavedSample](kind, payload)
		g.stale = append(g.stale, samples...)
		return err
	case SavedKindSites:
		sites, err := decodeAll[SavedSite](kind, payload)
		for _, site := range sites {
			g.sites[site.ID] = site
		}
		return err
	}
	return nil
}

func decodeAll[T any](kind SavedKind, payload []byte) ([]T, error) {
	records := make([]T, len(payload)/binary.Size(*new(T)))
	if n, err := binary.Decode(payload, binary.LittleEndian, records); err != nil || n != len(payload) {
		return nil, corrupt("a %s record has %d bytes", kind, len(payload))
	}
	return records, nil
}

func (g *graph) addSpan(payload []byte) error {
	next := span{first: slot(len(g.words) * slotsPerWord)}
	n, err := binary.Decode(payload, binary.LittleEndian, &next.SavedSpan)
	if err != nil {
		return corrupt("a span record has %d bytes", len(payload))
	}
	words, err := decodeAll[SavedSlots](SavedKindSpan, payload[n:])
	if err != nil {
		return err
	}
	high, bytes := bits.Mul64(next.SlotBytes, uint64(next.SlotCount))
	switch {
	case g.firstEdge != nil:
		return corrupt("a span comes after the pointers")
	case next.SlotBytes == 0 || high != 0 || next.Start >= addressLimit || bytes > addressLimit-next.Start:
		return corrupt("the span at %#x claims %d slots of %d bytes", next.Start, next.SlotCount, next.SlotBytes)
	case uint64(len(words)) != (uint64(next.SlotCount)+slotsPerWord-1)/slotsPerWord:
		return corrupt("the span at %#x has %d slots and %d words of bits", next.Start, next.SlotCount, len(words))
	case len(g.spans) > 0 && next.Start < g.spans[len(g.spans)-1].end():
		return corrupt("the span at %#x is out of order", next.Start)
	case len(g.words)+len(words) > maxSlots/slotsPerWord:
		return fmt.Errorf("%w: it has over %d slots", ErrTooLarge, maxSlots)
	}
	if used := next.SlotCount % slotsPerWord; used != 0 && words[len(words)-1].Live>>used != 0 {
		return corrupt("the span at %#x has objects past its end", next.Start)
	}
	g.spans, g.words = append(g.spans, next), append(g.words, words...)
	return nil
}

func (s *span) end() uint64 { return s.Start + s.SlotBytes*uint64(s.SlotCount) }

// addPointers decodes by hand, since nearly all of a file is pointers.
func (g *graph) addPointers(payload []byte) error {
	if len(payload)%pointerBytes != 0 {
		return corrupt("a pointers record has %d bytes", len(payload))
	}
	g.sealSpans()
	for ; len(payload) > 0; payload = payload[pointerBytes:] {
		fromAddress, toAddress := binary.LittleEndian.Uint64(payload), binary.LittleEndian.Uint64(payload[8:])
		list := &g.rootEdge
		if fromAddress != 0 {
			from, found := g.slotAt(fromAddress)
			if !found {
				return corrupt("a pointer comes from %#x, which is in no span", fromAddress)
			}
			list = &g.firstEdge[from]
		}
		to, found := g.slotAt(toAddress)
		if !found {
			return corrupt("a pointer leads to %#x, which is in no span", toAddress)
		}
		g.edges = append(g.edges, edge{to, *list})
		*list = uint32(len(g.edges) - 1)
	}
	return nil
}

func (g *graph) sealSpans() {
	if g.firstEdge == nil {
		g.firstEdge = make([]uint32, len(g.words)*slotsPerWord)
	}
}

func (g *graph) slotAt(address uint64) (slot, bool) {
	after := sort.Search(len(g.spans), func(i int) bool { return g.spans[i].Start > address })
	if after == 0 || address >= g.spans[after-1].end() {
		return 0, false
	}
	within := &g.spans[after-1]
	return within.first + slot((address-within.Start)/within.SlotBytes), true
}

func (g *graph) finish(payload []byte, checksum uint32) error {
	n, err := binary.Decode(payload, binary.LittleEndian, &g.end)
	if err != nil || crc32.Update(checksum, crc32.IEEETable, payload[:n-crcBytes]) != g.end.CRC32 {
		return corrupt("its graph does not match its checksum")
	}
	g.sealSpans()
	return nil
}
