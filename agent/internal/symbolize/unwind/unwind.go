// Package unwind finds the return addresses in a copy of an x86-64 thread's stack, by the .eh_frame tables
// in its process's files. Both are untrusted.
// Imports: abi, symbolize.
package unwind

import (
	"encoding/binary"

	"github.com/go-delve/delve/pkg/dwarf/frame"
)

const (
	maxFrames = 32
	wordBytes = 8
	// DWARF's numbers for the registers.
	basePointer  = 6
	stackPointer = 7
)

// Thread is a thread that was in a system call.
type Thread struct {
	IP, SP, BP   uint64
	StackAddress uint64 // of Stack[0]
	Stack        []byte
}

func (t *Thread) word(address uint64) (value uint64, ok bool) {
	offset := address - t.StackAddress
	if offset >= uint64(len(t.Stack)) || uint64(len(t.Stack))-offset < wordBytes {
		return 0, false
	}
	return binary.LittleEndian.Uint64(t.Stack[offset:]), true
}

// Unwind returns addresses, innermost first, each just past a call. It stops where the copy does. Code
// with no table, as musl's is, has its caller guessed.
func (p *Process) Unwind(t Thread) (addresses []uint64, guessed bool) {
	for more := true; more && len(addresses) < maxFrames; {
		addresses = append(addresses, t.IP)
		if step, known := p.stepAt(t.IP); known {
			more = t.leave(step)
		} else {
			more = p.guessCaller(&t)
			guessed = guessed || more
		}
		more = more && p.codeAt(t.IP) != nil
	}
	return addresses, guessed
}

// A step says how to get from one place in a function to its caller.
type step struct{ frame, returnAddress, basePointer frame.DWRule }

func (t *Thread) leave(s step) (ok bool) {
	base := t.SP
	if s.frame.Reg == basePointer {
		base = t.BP
	}
	top := base + uint64(s.frame.Offset)
	if s.frame.Rule != frame.RuleCFA || s.frame.Reg != stackPointer && s.frame.Reg != basePointer ||
		s.returnAddress.Rule != frame.RuleOffset || top <= t.SP {
		return false
	}
	if s.basePointer.Rule == frame.RuleOffset {
		t.BP, _ = t.word(top + uint64(s.basePointer.Offset))
	}
	t.SP = top
	t.IP, ok = t.word(top + uint64(s.returnAddress.Offset))
	return ok
}

// guessCaller takes the nearest word that points just past a call in code with a table. That may be left
// over from an earlier call.
func (p *Process) guessCaller(t *Thread) bool {
	const reach = 1024
	for address := t.SP; address-t.SP < reach; address += wordBytes {
		candidate, _ := t.word(address)
		if _, known := p.stepAt(candidate); known && p.codeAt(candidate).followsCall(candidate) {
			t.IP, t.SP, t.BP = candidate, address+wordBytes, 0
			return true
		}
	}
	return false
}
