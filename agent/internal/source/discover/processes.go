package discover

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"oakum.io/oakum/agent/internal/abi"
)

const (
	containerIDLength = 64
	// More than enough to tell what a container runs, however many processes it has.
	maxProcessesPerContainer = 256
)

// Proc is the path of a proc file system.
type Proc string

// ByContainer lists the visible processes of the containers with these ids. It reads only files that
// a process cannot make block.
func (p Proc) ByContainer(wanted map[string]bool) (map[string][]int, error) {
	dir, err := os.Open(string(p))
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	found := map[string][]int{}
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		cgroups, _ := os.ReadFile(p.file(pid, "cgroup")) // It may have ended.
		if id := containerOf(string(cgroups), wanted); id != "" && len(found[id]) < maxProcessesPerContainer && !p.isMarker(pid) {
			found[id] = append(found[id], pid)
		}
	}
	return found, nil
}

// InContainer reports whether a process is in the container with this id.
func (p Proc) InContainer(pid int, id string) bool {
	cgroups, _ := os.ReadFile(p.file(pid, "cgroup"))
	return containerOf(string(cgroups), map[string]bool{id: true}) != ""
}

// A marker is the allocator's copy of a program, with as much memory, that lives for one scan.
func (p Proc) isMarker(pid int) bool {
	name, _ := os.ReadFile(p.file(pid, "comm"))
	return string(name) == abi.MarkerName+"\n"
}

// Cgroup returns a process's path in the cgroup v2 hierarchy, or "".
func (p Proc) Cgroup(pid int) string {
	cgroups, _ := os.ReadFile(p.file(pid, "cgroup"))
	for line := range strings.Lines(string(cgroups)) {
		if path, unified := strings.CutPrefix(line, "0::"); unified {
			return strings.TrimSuffix(path, "\n")
		}
	}
	return ""
}

func (p Proc) file(pid int, name string) string {
	return filepath.Join(string(p), strconv.Itoa(pid), name)
}

// containerOf relies on the one thing that cgroup versions, drivers and runtimes agree on: some
// element of the path ends with the container's id, but for a ".scope".
func containerOf(cgroups string, wanted map[string]bool) string {
	for element := range strings.FieldsFuncSeq(cgroups, func(r rune) bool { return r == '/' || r == '\n' }) {
		element = strings.TrimSuffix(element, ".scope")
		// CRI-O's monitor process has the id too, but is no part of the container.
		if len(element) < containerIDLength || strings.HasPrefix(element, "crio-conmon-") {
			continue
		}
		if id := element[len(element)-containerIDLength:]; wanted[id] {
			return id
		}
	}
	return ""
}
