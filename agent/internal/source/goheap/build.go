package goheap

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime/debug"
	"slices"
	"strings"

	"oakum.io/oakum/agent/internal/source/executable"
)

// errNotGo is for a process that runs no 64-bit Go program.
var errNotGo = errors.New("not a Go program")

const (
	buildInfoMagic       = "\xff Go buildinf:"
	buildInfoHeaderBytes = 32
	maxVersionBytes      = 64
	maxModuleInfoBytes   = 1 << 20
	maxOwnModules        = 64
	// Of the program's initialised data, no more than this is searched.
	maxSearchedBytes = 64 << 20
)

// A build is what the executable file says of itself. Addresses are the file's own.
type build struct {
	machine elf.Machine
	entry   uint64
	// The runtime's variables lie between the build information and the end of its segment.
	dataStart, dataEnd uint64
	minorVersion       uint32 // 0 if it is not a release of Go 1
	ownModules         []string
}

// readBuild does not use debug/buildinfo, which loads every section header that a file claims.
func readBuild(file io.ReaderAt) (*build, error) {
	header, err := executable.ReadHeader(file)
	if err != nil {
		return nil, errNotGo
	}
	m := newMemory(file)
	defer m.release()
	left := uint64(maxSearchedBytes)
	for _, segment := range slices.Backward(header.Segments) {
		if elf.ProgType(segment.Type) != elf.PT_LOAD || elf.ProgFlag(segment.Flags)&elf.PF_W == 0 || segment.Off > math.MaxInt64 {
			continue
		}
		// The information is aligned to 16 bytes, so its magic never crosses a page.
		for done := uint64(0); done < segment.Filesz && left > 0; {
			page := m.at(segment.Off + done)
			if at := bytes.Index(page, []byte(buildInfoMagic)); at >= 0 && (segment.Off+done+uint64(at))%16 == 0 {
				done += uint64(at)
				b := &build{machine: header.Machine, entry: header.Entry, dataStart: segment.Vaddr + done, dataEnd: segment.Vaddr + segment.Memsz}
				b.readInfo(m, segment.Off+done+buildInfoHeaderBytes)
				return b, nil
			}
			done, left = done+uint64(len(page)), left-min(left, pageBytes)
		}
	}
	return nil, errNotGo
}

// IsProgram reports whether a file is a Go program.
func IsProgram(file io.ReaderAt) bool {
	_, err := readBuild(file)
	return err == nil
}

func (b *build) readInfo(m *memory, at uint64) {
	next := func(most uint64) string {
		size := m.varint(&at)
		text := m.read(at, make([]byte, min(size, most)))
		at += size
		return string(text)
	}
	_, _ = fmt.Sscanf(next(maxVersionBytes), "go1.%d", &b.minorVersion)
	// The lines come between two markers of 16 bytes.
	lines := next(maxModuleInfoBytes)
	info, err := debug.ParseBuildInfo(lines[min(len(lines), 16):])
	if err != nil {
		return
	}
	for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
		// Those of a workspace, and those replaced by a folder, are the user's too.
		local := module.Version == "(devel)" || module.Replace != nil && module.Replace.Version == "(devel)"
		if (local || module == &info.Main) && module.Path != "" && len(module.Path) < maxNameBytes && len(b.ownModules) < maxOwnModules {
			b.ownModules = append(b.ownModules, strings.Clone(module.Path))
		}
	}
}

// owns tells the program's own functions from those of its libraries.
func (b *build) owns(function string) bool {
	if strings.HasPrefix(function, "main.") {
		return true
	}
	function = strings.ReplaceAll(function, "%2e", ".")
	if len(b.ownModules) == 0 { // As from Bazel. The standard library's paths have no domain.
		domain, _, hasPath := strings.Cut(function, "/")
		return hasPath && strings.Contains(domain, ".") && !strings.Contains(domain, "[")
	}
	return slices.ContainsFunc(b.ownModules, func(module string) bool {
		rest, within := strings.CutPrefix(function, module)
		return within && (strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, "."))
	})
}
