package goheap

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"sync"
)

const (
	pageBytes   = 4096
	cachedPages = 256
	// One reading may take so many steps, which is about a fifth of a second, whatever the process holds.
	mostSteps    = 20_000_000
	stepsPerPage = 200
)

// memory is one reading's view of a process. What cannot be read is zeroes, as is everything once the
// steps are spent, so every loop over the process's data ends at a zero or has a bound of its own.
type memory struct {
	from  io.ReaderAt
	steps int
	// An address is stored plus one, so that 0 is an empty place.
	addresses [cachedPages]uint64
	pages     [cachedPages][pageBytes]byte
}

var memories = sync.Pool{New: func() any { return new(memory) }}

func newMemory(from io.ReaderAt) *memory {
	m := memories.Get().(*memory)
	m.from, m.steps = from, mostSteps
	clear(m.addresses[:])
	return m
}

func (m *memory) release() {
	m.from = nil
	memories.Put(m)
}

func (m *memory) spent() bool { return m.steps <= 0 }

var zeroPage [pageBytes]byte

// at returns the bytes from address to the end of its page. They last until the next call.
func (m *memory) at(address uint64) []byte {
	start, place := address&^(pageBytes-1), address/pageBytes%cachedPages
	if m.steps--; m.spent() || address > math.MaxInt64-pageBytes {
		return zeroPage[address-start:]
	}
	page := m.pages[place][:]
	if m.addresses[place] != start+1 {
		n, _ := m.from.ReadAt(page, int64(start))
		clear(page[n:])
		m.addresses[place], m.steps = start+1, m.steps-stepsPerPage
	}
	return page[address-start:]
}

func (m *memory) read(address uint64, into []byte) []byte {
	for done := 0; done < len(into); {
		done += copy(into[done:], m.at(address+uint64(done)))
	}
	return into
}

func (m *memory) word(address uint64) uint64 {
	var raw [8]byte
	return binary.LittleEndian.Uint64(m.read(address, raw[:]))
}

func (m *memory) uint32(address uint64) uint64 { return m.word(address) & math.MaxUint32 }

// text reads a name that ends in a zero byte, and cuts a long one short.
func (m *memory) text(address uint64) string {
	var raw [maxNameBytes]byte
	name, _, _ := bytes.Cut(m.read(address, raw[:]), []byte{0})
	return string(name)
}

// varint advances address.
func (m *memory) varint(address *uint64) uint64 {
	var raw [binary.MaxVarintLen32]byte
	value, n := binary.Uvarint(m.read(*address, raw[:]))
	*address += uint64(max(n, 1))
	return value
}
