package symbolize

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ianlancetaylor/demangle"
)

const (
	maxNameBytes       = 4096
	maxDemangledLog2   = 12
	maxInlineDepth     = 64
	maxTimeForOneTable = 20 * time.Second
)

var errTooSlow = errors.New("its symbols take too long to read")

// A lookup gathers what a module's files say about some addresses, so that each table is read once.
type lookup struct {
	addresses []uint64  // sorted
	symbols   []string  // as in the symbol table
	named     []bool    // whether symbols has been filled in, if only with an empty name
	sources   [][]Frame // from DWARF, outermost first, with names still mangled
}

func newLookup(addresses []uint64) *lookup {
	return &lookup{addresses, make([]string, len(addresses)), make([]bool, len(addresses)), make([][]Frame, len(addresses))}
}

// within returns the range of indices of the addresses in [low, high).
func (l *lookup) within(low, high uint64) (from, to int) {
	from, _ = slices.BinarySearch(l.addresses, low)
	to, _ = slices.BinarySearch(l.addresses, high)
	return from, max(from, to)
}

func (l *lookup) frames(index int) []Frame {
	frames := slices.Clone(l.sources[index])
	if len(frames) == 0 {
		frames = []Frame{{}}
	}
	// DWARF has no qualified name for a C++ function with internal linkage, but its symbol has.
	if symbol := l.symbols[index]; isMangled(symbol) && !isMangled(frames[0].Function) {
		frames[0].Function = symbol
	} else {
		frames[0].Function = cmp.Or(frames[0].Function, symbol)
	}
	for i := range frames {
		frames[i].Function, frames[i].File = readable(frames[i].Function), clip(frames[i].File)
		frames[i].Inlined = i > 0
	}
	slices.Reverse(frames)
	return frames
}

func isMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

func readable(symbol string) (name string) {
	name, _, _ = strings.Cut(clip(symbol), "@") // a symbol's version
	defer func() { _ = recover() }()            // A name that breaks the demangler stays as it is.
	return demangle.Filter(name, demangle.NoClones, demangle.MaxLength(maxDemangledLog2))
}

func clip(text string) string { return strings.Clone(text[:min(len(text), maxNameBytes)]) }
