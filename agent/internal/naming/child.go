package naming

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	childName = "oakum-symbols"
	// Where the child finds the two descriptors of files.
	childRoot       = "/proc/self/fd/3"
	childExecutable = "/proc/self/fd/4/exe"
)

// A request is all that a child is told. It sends one reply for each step, in order.
type request struct {
	Steps       []step
	HasFiles    bool
	Debuginfod  *symbolize.Debuginfod
	MemoryBytes uint64
}

type step struct {
	Module    symbolize.Module
	Offsets   []uint64
	DebugInfo bool
}

type reply struct {
	Frames  [][]symbolize.Frame // for each offset, without the module
	Problem string
}

// Any program that links this package can be its own child, and skips the rest of its start-up then.
func init() {
	if len(os.Args) != 1 || os.Args[0] != childName {
		return
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve() error {
	var r request
	if err := gob.NewDecoder(os.Stdin).Decode(&r); err != nil {
		return err
	}
	// RLIMIT_DATA counts the heap, but neither the runtime's reservations nor mapped DWARF.
	if err := errors.Join(
		unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: r.MemoryBytes, Max: r.MemoryBytes}),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
	); err != nil {
		return fmt.Errorf("limiting memory: %w", err)
	}
	debug.SetMemoryLimit(int64(r.MemoryBytes / 2))
	replies := gob.NewEncoder(os.Stdout)
	for _, s := range r.Steps {
		if err := replies.Encode(r.perform(s)); err != nil {
			return err
		}
	}
	return nil
}

func (r request) perform(s step) reply {
	root, options := "", symbolize.Options{DebugInfo: s.DebugInfo, MaxInflatedBytes: r.MemoryBytes / 2}
	if r.HasFiles {
		root, options.Executable = childRoot, childExecutable
	}
	if s.DebugInfo {
		options.Debuginfod = r.Debuginfod
	}
	calls := make([]symbolize.Call, len(s.Offsets))
	for i, offset := range s.Offsets {
		calls[i] = symbolize.Call{Module: s.Module, Offset: offset}
	}
	names := symbolize.New(root, options)
	result := reply{Frames: names.Calls(calls)}
	for _, frames := range result.Frames {
		for i := range frames {
			frames[i].Module, frames[i].BuildID = "", ""
		}
	}
	if problem := names.Problems()[s.Module.Path]; errors.Is(problem, fs.ErrPermission) {
		result.Problem = problem.Error() + "; the agent needs CAP_DAC_READ_SEARCH"
	} else if problem != nil {
		result.Problem = problem.Error()
	}
	return result
}
