package discover

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"

	"oakum.io/oakum/agent/internal/source/executable"
	"oakum.io/oakum/injector/contract"
)

const maxMapsBytes = 16 << 20

// Preload is what became of LD_PRELOAD in a process.
type Preload int

// Every Preload.
const (
	PreloadUnseen Preload = iota // no process is visible, or the agent may not look into it
	PreloadMapped
	PreloadStatic
	PreloadPrivileged // the loader ignores LD_PRELOAD in a program that gains privileges
	PreloadAbsent
)

// MainPreload judges a container by the process with the most private memory: the service, rather
// than the init or shell script that started it. It can block for as long as that process wishes.
func (p Proc) MainPreload(pids []int) Preload {
	var main int
	var mostPages int64 = -1
	for _, pid := range pids {
		if pages := p.privatePages(pid); pages > mostPages {
			main, mostPages = pid, pages
		}
	}
	if main == 0 {
		return PreloadUnseen
	}
	return p.preload(main)
}

// privatePages is -1 for a process that has ended.
func (p Proc) privatePages(pid int) int64 {
	var size, resident, shared int64
	statm, _ := os.ReadFile(p.file(pid, "statm"))
	if _, err := fmt.Sscan(string(statm), &size, &resident, &shared); err != nil || size == 0 {
		return -1
	}
	return resident - shared
}

func (p Proc) preload(pid int) Preload {
	mapped, known := p.mapsLibrary(pid)
	switch {
	case !known:
		return PreloadUnseen
	case mapped:
		return PreloadMapped
	}
	file, err := os.Open(p.file(pid, "exe"))
	if err != nil {
		return PreloadAbsent
	}
	defer func() { _ = file.Close() }()
	if header, err := executable.ReadHeader(file); err == nil && header.Static() {
		return PreloadStatic
	}
	if executable.GainsPrivileges(file) {
		return PreloadPrivileged
	}
	return PreloadAbsent
}

func (p Proc) mapsLibrary(pid int) (mapped, known bool) {
	maps, err := os.Open(p.file(pid, "maps"))
	if err != nil {
		return false, false
	}
	defer func() { _ = maps.Close() }()
	limited := &io.LimitedReader{R: maps, N: maxMapsBytes}
	lines := bufio.NewScanner(limited)
	for lines.Scan() {
		if bytes.HasSuffix(bytes.TrimSuffix(lines.Bytes(), []byte(" (deleted)")), []byte("/"+contract.LibraryName)) {
			return true, true
		}
	}
	return false, lines.Err() == nil && limited.N > 0 && limited.N < maxMapsBytes
}
