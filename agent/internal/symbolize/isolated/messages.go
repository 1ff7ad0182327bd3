package isolated

import (
	"unsafe"

	"oakum.io/oakum/agent/internal/symbolize"
)

// A request is all that a child is told. It sends one reply for each step, in order.
type request struct {
	Steps       []step
	HasFiles    bool
	Debuginfod  *symbolize.Debuginfod
	MemoryBytes uint64
	ReplyBytes  int // what all the replies may come to, once unpacked
}

type step struct {
	Module    symbolize.Module
	Offsets   []uint64
	DebugInfo bool
}

// A reply holds each text once, as most calls share their files and many their functions.
type reply struct {
	Calls    [][]packedFrame // for each offset, or none at all
	Texts    []string
	Problem  string
	TooLarge bool
}

type packedFrame struct {
	Function, File, Line, AssignedType int
	ReturnsUntyped                     bool
}

func pack(calls [][]symbolize.Frame) (r reply) {
	indices := map[string]int{}
	index := func(text string) int {
		if _, known := indices[text]; !known {
			indices[text], r.Texts = len(r.Texts), append(r.Texts, text)
		}
		return indices[text]
	}
	for _, frames := range calls {
		var call []packedFrame
		for _, frame := range frames {
			call = append(call, packedFrame{index(frame.Function), index(frame.File), frame.Line, index(frame.AssignedType), frame.ReturnsUntyped})
		}
		r.Calls = append(r.Calls, call)
	}
	return r
}

func (r *reply) unpack(index int, call symbolize.Call) []symbolize.Frame {
	if index >= len(r.Calls) {
		return nil
	}
	frames := make([]symbolize.Frame, len(r.Calls[index]))
	for i, packed := range r.Calls[index] {
		frame := call.Unnamed()
		frame.Function, frame.File, frame.Line = r.Texts[packed.Function], r.Texts[packed.File], packed.Line
		frame.AssignedType, frame.ReturnsUntyped = r.Texts[packed.AssignedType], packed.ReturnsUntyped
		frame.Inlined = i < len(frames)-1
		frames[i] = frame
	}
	return frames
}

func (r *reply) bytes() (total int) {
	for _, text := range r.Texts {
		total += len(text)
	}
	for _, call := range r.Calls {
		total += len(call) * int(unsafe.Sizeof(symbolize.Frame{}))
	}
	return total
}
