package trace

import (
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

const (
	// A container with a writable cgroup tree can make any number of them.
	maxCgroups = 20_000
	// An ended container's last faults are printed after its cgroup is gone.
	rememberCgroupsFor = time.Minute
	walkAtMostEvery    = time.Second
)

// A container's cgroup lies directly in its pod's, under either driver. Names further down are the
// container's own to choose, so only the first match counts.
var containerCgroup = regexp.MustCompile(`[/-]pod[0-9a-f_-]{32,36}(?:\.slice)?/(?:[a-z-]+-)?([0-9a-f]{64})(?:\.scope)?(?:/|$)`)

func containerOf(cgroup string) string {
	match := containerCgroup.FindStringSubmatch(cgroup)
	// CRI-O's monitor process has the id too, but is no part of the container.
	if match == nil || strings.Contains(match[0], "/crio-conmon-") {
		return ""
	}
	return match[1]
}

// walkCgroups visits each cgroup with the id by which BPF knows it, which is its directory's inode.
func walkCgroups(root string, visit func(cgroup string, id uint64)) {
	seen := 0
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil // Cgroups come and go.
		}
		if seen++; seen > maxCgroups {
			return fs.SkipAll
		}
		if info, err := entry.Info(); err == nil {
			visit(name, info.Sys().(*syscall.Stat_t).Ino)
		}
		return nil
	})
}

// findCgroup takes a path from /proc/PID/cgroup, of which the agent's cgroup namespace hides the start.
func findCgroup(root, relative string) (id uint64, containerID string) {
	tail := path.Clean("/" + relative)
	walkCgroups(root, func(cgroup string, candidate uint64) {
		if owner := containerOf(cgroup); containerID == "" && strings.HasSuffix(cgroup, tail) && strings.Contains(tail, owner) {
			id, containerID = candidate, owner
		}
	})
	return id, containerID
}

// A cgroupIndex finds the container of a cgroup id. It walks the tree only for an id that is new to it.
type cgroupIndex struct {
	root    string
	entries map[uint64]cgroupEntry
	walked  time.Time
}

type cgroupEntry struct {
	container string // empty for the node's own cgroups
	seen      time.Time
}

func (x *cgroupIndex) container(id uint64) string {
	if _, known := x.entries[id]; !known && time.Since(x.walked) > walkAtMostEvery {
		now := time.Now()
		walkCgroups(x.root, func(cgroup string, id uint64) { x.entries[id] = cgroupEntry{containerOf(cgroup), now} })
		maps.DeleteFunc(x.entries, func(_ uint64, entry cgroupEntry) bool { return x.walked.Sub(entry.seen) > rememberCgroupsFor })
		x.walked = time.Now()
	}
	return x.entries[id].container
}
