// Package symbolize names a process's return addresses from the files in its own root. Those files are
// untrusted: one that cannot be used leaves its frames with a module, offset and build id.
// Imports: abi.
package symbolize

import (
	"cmp"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

const maxCachedCalls = 4096

// Options says what a Symbolizer may read.
type Options struct {
	// DebugInfo adds files, lines and inlined frames from DWARF. Without it only symbol tables are
	// scanned, in constant memory.
	DebugInfo bool
	// MaxInflatedBytes limits the memory for one module's compressed DWARF; by default 1 GiB.
	MaxInflatedBytes uint64
	// Executable, such as /proc/PID/exe, is tried by build id for a module that was deleted or replaced.
	Executable string
	// DebugFiles are tried before any other debug file.
	DebugFiles DebugFiles
	// Debuginfod, unless nil, is asked for the debug information that no file has.
	Debuginfod *Debuginfod
}

// Symbolizer serves one process, and remembers its answers but no files. It is not safe for
// concurrent use.
type Symbolizer struct {
	root     root
	options  Options
	frames   map[Call][]Frame
	problems map[string]error
	// serverFailure spares the other modules of one call the wait for a server that does not answer.
	serverFailure error
}

// New returns a Symbolizer that opens modules only below rootDirectory, such as /proc/PID/root. If that
// is empty, it knows modules by their build ids alone.
func New(rootDirectory string, options Options) *Symbolizer {
	options.MaxInflatedBytes = cmp.Or(options.MaxInflatedBytes, maxDWARFBytes)
	return &Symbolizer{root: root(rootDirectory), options: options, frames: map[Call][]Frame{}}
}

// Name is a Namer, whose frames are innermost first. It reads each module at most once.
func (s *Symbolizer) Name(stacks [][]Call) ([][]Frame, map[string]error) {
	frames := s.Calls(slices.Concat(stacks...))
	named := make([][]Frame, len(stacks))
	for i, calls := range stacks {
		named[i], frames = slices.Concat(frames[:len(calls)]...), frames[len(calls):]
	}
	return named, s.problems
}

// Calls returns the frames of each call, innermost first: at least one, and more if it was inlined.
func (s *Symbolizer) Calls(calls []Call) [][]Frame {
	if len(s.frames) > maxCachedCalls {
		clear(s.frames)
	}
	s.resolve(calls)
	frames := make([][]Frame, len(calls))
	for i, c := range calls {
		frames[i] = s.frames[c]
	}
	return frames
}

// Problems says, by path, why modules that the last call read could not be used in full.
func (s *Symbolizer) Problems() map[string]error { return s.problems }

func (s *Symbolizer) resolve(calls []Call) {
	s.problems, s.serverFailure = map[string]error{}, nil
	wanted := map[Module][]uint64{}
	for _, c := range calls {
		if c.Source != (abi.Source{}) {
			s.frames[c] = []Frame{c.Unnamed()}
		} else if s.frames[c] == nil {
			wanted[c.Module] = append(wanted[c.Module], c.Offset)
		}
	}
	for m, offsets := range wanted {
		slices.Sort(offsets)
		found := newLookup(slices.Compact(offsets))
		if m != (Module{}) {
			if err := s.read(m, found); err != nil {
				s.problems[m.Path] = err
			}
		}
		for i, offset := range found.addresses {
			frames := found.frames(i)
			for j := range frames {
				frames[j].Module, frames[j].BuildID, frames[j].Offset = m.Path, m.BuildID, offset
			}
			s.frames[Call{Module: m, Offset: offset}] = frames
		}
	}
}
