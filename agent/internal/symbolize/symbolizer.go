// Package symbolize names a process's return addresses from the files in its own root. Those files are
// untrusted: one that cannot be used leaves its frames with a module, offset and build id.
// It depends on shm and on nothing else in oakum.
package symbolize

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/shm"
)

const (
	allocatorPrefix  = "liboakum"
	maxCachedCalls   = 4096
	labelAddresses   = 4
	labelFrames      = 3
	maxCachedLabels  = 64
	maxLabelPartSize = 120
)

// Frame is one function in a stack. Whatever is unknown is empty. Its text may hold any bytes.
type Frame struct {
	Function string
	File     string
	Line     int
	Inlined  bool // into the frame after it
	Module   string
	Offset   uint64 // of the call, as an address in the module's file; absolute if there is no module
	BuildID  string
}

// Options says how much a Symbolizer may read.
type Options struct {
	// DebugInfo adds files, lines and inlined frames from DWARF, which is loaded whole. Without it
	// only symbol tables are scanned, in constant memory, as suits a daemon that must not grow.
	DebugInfo bool
	// Executable, such as /proc/PID/exe, is tried by build id for a module that was deleted or replaced.
	Executable string
}

// Symbolizer serves one process, and remembers its answers but no files. It is not safe for
// concurrent use.
type Symbolizer struct {
	root     root
	options  Options
	frames   map[call][]Frame
	labels   map[[labelAddresses]call]string
	problems map[string]error
}

type module struct{ path, buildID string }

type call struct {
	module
	offset uint64
}

// New returns a Symbolizer that opens files only below rootDirectory, such as /proc/PID/root.
func New(rootDirectory string, options Options) *Symbolizer {
	return &Symbolizer{
		root: root(rootDirectory), options: options,
		frames: map[call][]Frame{}, labels: map[[labelAddresses]call]string{},
	}
}

// Stacks returns the frames of each stack, innermost first, without the allocator's own. It reads each
// module at most once.
func (s *Symbolizer) Stacks(mappings []shm.Mapping, stacks [][]uint64) [][]Frame {
	calls := make([][]call, len(stacks))
	for i, stack := range stacks {
		calls[i] = locate(mappings, stack)
	}
	if len(s.frames) > maxCachedCalls {
		clear(s.frames)
	}
	s.resolve(slices.Concat(calls...))
	named := make([][]Frame, len(stacks))
	for i := range calls {
		for _, c := range calls[i] {
			named[i] = append(named[i], s.frames[c]...)
		}
	}
	return named
}

// Problems says, by path, why modules that the last call read could not be used in full.
func (s *Symbolizer) Problems() map[string]error { return s.problems }

// Label names a stack in one line, such as "grow (cache.c:12) < handle < main". It goes past the
// innermost frame because that is often a wrapper such as xmalloc.
func (s *Symbolizer) Label(mappings []shm.Mapping, stack []uint64) string {
	var key [labelAddresses]call
	calls := key[:copy(key[:], locate(mappings, stack))]
	if label, known := s.labels[key]; known {
		return label
	}
	if len(s.labels) >= maxCachedLabels {
		clear(s.labels)
	}
	// The strings of a snapshot share one buffer, which a key must not keep alive.
	for i := range calls {
		calls[i].path = strings.Clone(calls[i].path)
	}
	s.resolve(calls)
	var parts []string
	for _, c := range calls {
		for _, frame := range s.frames[c] {
			name, _, _ := strings.Cut(strings.ReplaceAll(frame.Name(), "(anonymous namespace)::", ""), "(")
			name = name[:min(len(name), maxLabelPartSize)]
			if len(parts) == 0 && frame.File != "" {
				name += fmt.Sprintf(" (%s:%d)", path.Base(frame.File), frame.Line)
			}
			parts = append(parts, name)
		}
	}
	clear(s.frames)
	if len(parts) == 0 {
		parts = []string{"unknown"}
	}
	s.labels[key] = strings.Join(parts[:min(len(parts), labelFrames)], " < ")
	return s.labels[key]
}

// Name returns the function or, failing that, the module and offset.
func (f Frame) Name() string {
	switch {
	case f.Function != "":
		return f.Function
	case f.Module != "":
		return fmt.Sprintf("%s+%#x", path.Base(f.Module), f.Offset)
	}
	return fmt.Sprintf("%#x", f.Offset)
}

func locate(mappings []shm.Mapping, stack []uint64) []call {
	var calls []call
	for _, returnAddress := range stack {
		address := returnAddress - 1
		i := slices.IndexFunc(mappings, func(m shm.Mapping) bool { return m.Start <= address && address < m.End })
		switch {
		case i < 0:
			calls = append(calls, call{offset: address})
		case !strings.HasPrefix(path.Base(mappings[i].Path), allocatorPrefix):
			calls = append(calls, call{module{mappings[i].Path, mappings[i].BuildID}, address - mappings[i].LoadBias})
		}
	}
	return calls
}

func (s *Symbolizer) resolve(calls []call) {
	s.problems = map[string]error{}
	wanted := map[module][]uint64{}
	for _, c := range calls {
		if s.frames[c] == nil {
			wanted[c.module] = append(wanted[c.module], c.offset)
		}
	}
	for m, offsets := range wanted {
		slices.Sort(offsets)
		found := newLookup(slices.Compact(offsets))
		if m.path != "" {
			if err := s.read(m, found); err != nil {
				s.problems[m.path] = err
			}
		}
		for i, offset := range found.addresses {
			frames := found.frames(i)
			for j := range frames {
				frames[j].Module, frames[j].BuildID, frames[j].Offset = m.path, m.buildID, offset
			}
			s.frames[call{m, offset}] = frames
		}
	}
}
