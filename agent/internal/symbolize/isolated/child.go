package isolated

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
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
		result := r.perform(s)
		if result.bytes() > r.ReplyBytes {
			result = reply{TooLarge: true}
		}
		r.ReplyBytes -= result.bytes()
		if err := replies.Encode(result); err != nil {
			return err
		}
		if s.DebugInfo {
			runtime.GC() // The next module's sections may need all of the memory at once.
		}
	}
	return nil
}

func (r *request) perform(s step) reply {
	root, options := "", symbolize.Options{DebugInfo: s.DebugInfo, MaxInflatedBytes: r.MemoryBytes / 2, Debuginfod: r.Debuginfod}
	if r.HasFiles {
		root, options.Executable = childRoot, childExecutable
	}
	names := symbolize.New(root, options)
	calls := make([]symbolize.Call, len(s.Offsets))
	for i, offset := range s.Offsets {
		calls[i] = symbolize.Call{Module: s.Module, Offset: offset}
	}
	result := pack(names.Calls(calls))
	result.Problem = describe(names.Problems()[s.Module.Path])
	return result
}

func describe(problem error) string {
	switch {
	case problem == nil:
		return ""
	case errors.Is(problem, fs.ErrPermission):
		return problem.Error() + "; the agent needs CAP_DAC_READ_SEARCH"
	}
	return problem.Error()
}
