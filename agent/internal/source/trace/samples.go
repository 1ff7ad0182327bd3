package trace

import (
	"cmp"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/symbolize/unwind"
)

// These follow growth.bt.
const (
	stackBytes = 4096
	chunkBytes = 128
	// It takes at most 64 samples a second, but for races between processors.
	maxSamples = 4096
	maxMoves   = 1 << 16
	brkCall    = 12
)

var callNames = map[uint64]string{9: "mmap", 10: "mprotect", brkCall: "brk", 25: "mremap"}

// A sample is one call that mapped memory.
type sample struct {
	time, pid, call uint64
	address         uint64 // where the memory is now, or 0 if it was given back
	bytes           uint64 // of all calls that the sample stands for
	thread          unwind.Thread
}

type move struct{ time, pid, from, to uint64 }

// A recording is the output of one run of growth.bt.
type recording struct {
	samples          map[uint64]*sample // by time
	moves            []move
	grown, unsampled uint64
	incomplete       bool
	finished         bool
}

func (r *recording) handle(m message) error {
	r.incomplete = r.incomplete || m.Type == "lost_events"
	switch word, rest := m.printed(); word {
	case "sample":
		return r.addSample(rest)
	case "stack":
		return r.addChunk(rest)
	case "moved":
		var moved move
		if len(r.moves) == maxMoves {
			r.incomplete = true
			return nil
		}
		err := scanNumbers(rest, " ", &moved.time, &moved.pid, &moved.from, &moved.to)
		r.moves = append(r.moves, moved)
		return err
	case "total":
		r.finished = true
		return scanNumbers(rest, " ", &r.grown, &r.unsampled)
	}
	return nil
}

func (r *recording) addSample(text string) error {
	if len(r.samples) == maxSamples {
		r.incomplete = true
		return nil
	}
	s := new(sample)
	err := scanNumbers(text, " ", &s.time, &s.pid, &s.call, &s.address, &s.bytes, &s.thread.IP, &s.thread.SP, &s.thread.BP)
	s.thread.StackAddress = s.thread.SP &^ (chunkBytes - 1)
	r.samples[s.time] = s
	return err
}

func (r *recording) addChunk(text string) error {
	fields := strings.SplitN(text, " ", 3)
	var time, offset uint64
	if len(fields) != 3 || scanNumbers(fields[0]+" "+fields[1], " ", &time, &offset) != nil {
		return errors.New("bpftrace printed a piece of a stack without its place")
	}
	chunk, err := hex.DecodeString(strings.ReplaceAll(fields[2], " ", ""))
	if err != nil || len(chunk) != chunkBytes {
		return errors.New("bpftrace printed a piece of a stack that is not 128 bytes in hexadecimal")
	}
	// After a lost piece, the rest is of no use.
	if s := r.samples[time]; s != nil && offset == uint64(len(s.thread.Stack)) && offset < stackBytes {
		s.thread.Stack = append(s.thread.Stack, chunk...)
	}
	return nil
}

// settle follows each sample's memory to the end of the recording, and returns the samples by process.
func (r *recording) settle() map[uint64][]*sample {
	// Each processor has its own buffer, so lines come out of order.
	slices.SortStableFunc(r.moves, func(a, b move) int { return cmp.Compare(a.time, b.time) })
	type place struct{ pid, address uint64 }
	held := map[place][]*sample{}
	relocate := func(m move) {
		moved := held[place{m.pid, m.from}]
		delete(held, place{m.pid, m.from})
		for _, s := range moved {
			s.address = m.to
		}
		if m.to != 0 {
			held[place{m.pid, m.to}] = moved
		}
	}
	byProcess, moves := map[uint64][]*sample{}, r.moves
	for _, time := range slices.Sorted(maps.Keys(r.samples)) {
		for ; len(moves) > 0 && moves[0].time <= time; moves = moves[1:] {
			relocate(moves[0])
		}
		s := r.samples[time]
		for _, earlier := range byProcess[s.pid] {
			if s.replaces(earlier) {
				relocate(move{pid: s.pid, from: earlier.address})
			}
		}
		held[place{s.pid, s.address}] = append(held[place{s.pid, s.address}], s)
		byProcess[s.pid] = append(byProcess[s.pid], s)
	}
	for _, m := range moves {
		relocate(m)
	}
	return byProcess
}

// replaces reports whether the earlier sample's memory must have been given back for s to be mapped.
func (s *sample) replaces(earlier *sample) bool {
	if s.call == brkCall && earlier.call == brkCall {
		return earlier.address >= s.address
	}
	return earlier.address == s.address && callNames[s.call] != "mremap"
}
