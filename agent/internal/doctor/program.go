package doctor

import (
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/source/executable"
	"oakum.io/oakum/agent/internal/source/goheap"
)

const (
	// As in the kernel.
	maxInterpreterDepth = 4
	maxShebangBytes     = 256
)

var (
	machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	// The library replaces a linked allocator, unless the program uses that one's own interface.
	otherAllocatorCalls = strings.Fields("dallocx sdallocx rallocx xallocx sallocx tc_free tc_realloc tc_malloc_size " +
		"mi_free mi_realloc mi_usable_size scalable_free __asan_init __tsan_init __msan_init")
)

func checkProgram(name string) verdict { return checkExecutable(name, 0) }

func checkExecutable(name string, depth int) verdict {
	found, err := exec.LookPath(name)
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return Failed.because("%q cannot be run: %v", name, errors.Unwrap(err))
	}
	if status, err := os.Stat(found); err != nil || !status.Mode().IsRegular() {
		return Failed.because("%s is not a regular file", found)
	}
	file, err := os.Open(found)
	if err != nil {
		return Unchecked.because("%v", err)
	}
	defer file.Close()
	header, err := executable.ReadHeader(file)
	switch {
	case errors.Is(err, executable.ErrNotELF):
		return checkScript(file, depth)
	case err != nil:
		return Failed.because("%s is damaged: %v", found, err)
	case header.Class != elf.ELFCLASS64:
		return Failed.because("%s is a 32-bit program, and the allocator is 64-bit", found)
	case header.Machine != machines[runtime.GOARCH]:
		return Failed.because("%s is for %s, and this machine is %s", found, header.Machine, runtime.GOARCH)
	case goheap.IsProgram(file):
		return Warning.because("%s is a Go program: 'oakum leaks' reads its heap and goroutines with no preload, but nothing of it is spilled", found)
	case header.Static():
		return Failed.because("%s is statically linked, so the allocator cannot be preloaded; it will run untouched", found)
	case executable.GainsPrivileges(file):
		return Failed.because("%s is setuid, setgid or has file capabilities, so LD_PRELOAD is ignored whenever it gains privileges", found)
	}
	return checkOwnHeap(file)
}

func checkScript(script *os.File, depth int) verdict {
	head := make([]byte, maxShebangBytes)
	n, _ := script.ReadAt(head, 0)
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	command, isScript := strings.CutPrefix(string(line), "#!")
	words := strings.Fields(command)
	switch {
	case !isScript || len(words) == 0:
		return Failed.because("%s is neither an ELF program nor a script that starts with #!", script.Name())
	case strings.HasSuffix(command, "\r"):
		return Failed.because("%s cannot be run: its #! line ends in CRLF", script.Name())
	case depth == maxInterpreterDepth:
		return Failed.because("%s cannot be run: its interpreters are nested too deeply", script.Name())
	}
	interpreter := words[0]
	if path.Base(interpreter) == "env" {
		isCommand := func(word string) bool { return !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") }
		if i := slices.IndexFunc(words[1:], isCommand); i >= 0 {
			interpreter = words[1+i]
		}
	}
	inner := checkExecutable(interpreter, depth+1)
	return inner.status.because("%s is a script, and what it starts is not checked; %s", script.Name(), inner.message)
}

func checkOwnHeap(file *os.File) verdict {
	parsed, err := elf.NewFile(file)
	if err != nil {
		return Unchecked.because("%s is dynamically linked, but its symbols cannot be read: %v", file.Name(), err)
	}
	symbols, _ := parsed.DynamicSymbols()
	if slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "malloc" && s.Section != elf.SHN_UNDEF }) {
		return Failed.because("%s has its own malloc, so the allocator will stand aside", file.Name())
	}
	if i := slices.IndexFunc(symbols, func(s elf.Symbol) bool {
		return s.Section == elf.SHN_UNDEF && elf.ST_BIND(s.Info) != elf.STB_WEAK && slices.Contains(otherAllocatorCalls, s.Name)
	}); i >= 0 {
		return Failed.because("%s calls another allocator's %s, so the allocator will stand aside", file.Name(), symbols[i].Name)
	}
	if found, isRuntime := checkRuntime(file.Name()); isRuntime {
		return found
	}
	return OK.because("%s is dynamically linked, and will load the allocator", file.Name())
}
