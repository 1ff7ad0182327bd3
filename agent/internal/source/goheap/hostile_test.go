package goheap

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
)

// readTwice holds any memory to the bounds that the rest of the agent counts on.
func readTwice(t *testing.T, p *program, memory io.ReaderAt, steps int) abi.RuntimeState {
	h := &heap{program: p, detail: Detail{Sites: 8}}
	var snapshot *abi.Snapshot
	for range 2 {
		m := newMemory(memory)
		m.steps, snapshot = steps, new(abi.Snapshot)
		snapshot.Runtime.State = h.addTo(snapshot, m, 1)
		m.release()
	}
	analyze.Leaks(snapshot)
	if len(snapshot.Sites) > 16 || len(snapshot.Mappings) > 16*abi.MaxFrames || snapshot.Totals.LiveBytes > 17*largestCount {
		t.Fatalf("got %d sites, %d names and %d bytes", len(snapshot.Sites), len(snapshot.Mappings), snapshot.Totals.LiveBytes)
	}
	for _, site := range snapshot.Sites {
		if site.FrameCount == 0 || site.FrameCount > abi.MaxFrames || site.LiveBytesError > largestCount || site.LiveObjects > largestCount {
			t.Fatalf("got %+v", site)
		}
	}
	for _, name := range snapshot.Mappings {
		if max(len(name.Source.Function), len(name.Source.File)) > 2*maxNameBytes {
			t.Fatalf("got %+v", name)
		}
	}
	return snapshot.Runtime.State
}

// tinyProgram has one function, one bucket and one goroutine, at the addresses that tinyImage gives them.
func tinyProgram() *program {
	return &program{
		build: new(build), layout: releases[26], lines: map[uint64]*line{},
		variables: variables{buckets: 8, cycle: 16, sampleRate: 24, goroutineCount: 32, goroutines: 40},
		table:     &functions{names: 56, index: 64, count: 1, records: 80, values: 127, files: 56, units: 16, quantum: 1},
	}
}

func tinyImage(nextBucket uint64) []byte {
	image := make([]byte, 768)
	for address, word := range map[int]uint64{
		8: 256, 24: 4096, 32: 1, 40: 48, 48: 448, 56: 0x662e6e69616d, 64: 1, 72: 200, 96: 1 << 32, 104: 1, 128: 0x6402,
		256 + bucketNext: nextBucket, 256 + bucketType: memoryBucket, 256 + bucketSize: 64, 256 + bucketDepth: 1, 256 + bucketStack: 9, 312: 5,
		448 + goroutineStackHigh: 2048, 448 + goroutinePC: 9, 448 + 144: statusWaiting,
	} {
		binary.LittleEndian.PutUint64(image[address:], word)
	}
	return image
}

func TestAListThatNeverEndsIsGivenUp(t *testing.T) {
	for next, want := range map[uint64]abi.RuntimeState{0: abi.RuntimeStateReading, 256: abi.RuntimeStateTooLarge} {
		if got := readTwice(t, tinyProgram(), bytes.NewReader(tinyImage(next)), mostSteps); got != want {
			t.Errorf("got %v, not %v", got, want)
		}
	}
}

func FuzzAnyMemory(f *testing.F) {
	f.Add(tinyImage(0))
	f.Fuzz(func(t *testing.T, image []byte) {
		readTwice(t, tinyProgram(), bytes.NewReader(image), 20_000)
		m := newMemory(bytes.NewReader(image))
		defer m.release()
		m.steps = 20_000
		_, _ = findFunctions(m, 0, uint64(len(image)))
		_, _ = findVariables(m, tinyProgram().table, elf.EM_X86_64, 0, 1<<40)
		amd64References(image, 0)
		arm64References(image, 0)
	})
}

func FuzzAnyFile(f *testing.F) {
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1}, Phoff: 64, Phentsize: 56, Phnum: 1}
	file := must(binary.Append(nil, binary.LittleEndian, header))(f)
	file = must(binary.Append(file, binary.LittleEndian, elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_W), Filesz: 256}))(f)
	file = append(append(append(file, make([]byte, 8)...), buildInfoMagic...), make([]byte, 18)...)
	file = append(file, "\x08go1.26.1\x1d0123456789abcdefmod\ta.b/c\tv1\n"...)
	if b := must(readBuild(bytes.NewReader(file)))(f); b.minorVersion != 26 || !b.owns("a.b/c/d.F") || b.owns("a.b/cd.F") {
		f.Fatalf("got %+v", b)
	}
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		if b, err := readBuild(bytes.NewReader(file)); err == nil && len(b.ownModules) > maxOwnModules {
			t.Errorf("got %+v", b)
		}
	})
}

// damaged changes some bytes of all that is read.
type damaged struct {
	io.ReaderAt
	*rand.Rand
}

func (d damaged) ReadAt(into []byte, offset int64) (int, error) {
	n, err := d.ReaderAt.ReadAt(into, offset)
	for range d.IntN(40) {
		into[d.IntN(len(into))] = byte(d.Uint32())
	}
	return n, err
}

func TestARealProgramsDamagedMemoryStaysWithinBounds(t *testing.T) {
	s := start(t, 512, variant{}.build(t)).open("/proc")
	s.do("keep", "collect")
	s.read()
	for seed := range uint64(200) {
		memory := damaged{s.reader.memory, rand.New(rand.NewPCG(seed, 1))}
		if p, err := locate(s.reader.build, newMemory(memory), 0); err == nil {
			readTwice(t, p, memory, mostSteps/100)
		}
		clear(s.reader.heap.lines)
		readTwice(t, s.reader.heap.program, memory, mostSteps/100)
	}
}

func TestLongNamesDoNotPileUp(t *testing.T) {
	image := append(tinyImage(0), bytes.Repeat([]byte{'x'}, maxNameBytes)...)
	binary.LittleEndian.PutUint32(image[72:], maxCachedLines) // The function's end.
	p := tinyProgram()
	p.table.names = uint64(len(image) - maxNameBytes)
	for returnAddress := uint64(2); returnAddress < maxCachedLines; returnAddress++ {
		m := newMemory(bytes.NewReader(image))
		p.lineAt(m, returnAddress)
		m.release()
	}
	held := 0
	for _, l := range p.lines {
		held += len(l.Function) + len(l.File)
	}
	if held == 0 || held > 3<<20 {
		t.Errorf("%d lines hold %d bytes of names", len(p.lines), held)
	}
}
