package cgroup

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A node inside a container has its pods this far down.
	deepestPod = 7
	// A pod that is not there yet must not cost a walk each time that it is asked for.
	listAtMostEvery, longestRest = 500 * time.Millisecond, 15 * time.Second
	// After a walk, it rests this many times as long.
	restFactor = 1000
)

// The systemd driver has "_" for the UID's "-". A static pod's UID is a hash without either.
var podName = regexp.MustCompile(`(?:^|-)pod([0-9a-f_-]{32,36})(?:\.slice)?$`)

// Tree finds pods and containers in a node's cgroups, under the cgroupfs or the systemd driver. It
// never looks below a container, where names are the container's own to choose.
type Tree struct {
	root string

	mutex          sync.Mutex
	pods           map[string]Group // by UID
	parents        map[string]bool  // of those: one for each QoS class
	listed, rested time.Time
}

// NewTree takes the place where all of a node's cgroups are mounted.
func NewTree(mount string) *Tree {
	return &Tree{root: memoryRoot(mount), pods: map[string]Group{}, parents: map[string]bool{}}
}

// cgroup v1 has a hierarchy for each controller.
func memoryRoot(mount string) string {
	if _, err := os.Stat(filepath.Join(mount, "memory", "memory.usage_in_bytes")); err == nil {
		return filepath.Join(mount, "memory")
	}
	return mount
}

// Pod returns "" if there is no such cgroup.
func (t *Tree) Pod(uid string) Group {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.pods[uid] == "" && time.Since(t.listed) > listAtMostEvery {
		t.listed = time.Now()
		clear(t.pods)
		for _, parent := range slices.Collect(maps.Keys(t.parents)) {
			t.visit(parent, 1) // The class of the first pod may be above those of others.
		}
		if t.pods[uid] == "" && time.Now().After(t.rested) {
			t.visit(t.root, deepestPod)
			t.rested = time.Now().Add(min(restFactor*time.Since(t.listed), longestRest))
		}
	}
	return t.pods[uid]
}

func (t *Tree) visit(dir string, levels int) {
	for _, name := range children(dir) {
		if match := podName.FindStringSubmatch(name); match != nil {
			t.pods[strings.ReplaceAll(match[1], "_", "-")], t.parents[dir] = Group(filepath.Join(dir, name)), true
		} else if levels > 0 {
			t.visit(filepath.Join(dir, name), levels-1)
		}
	}
}

// Container returns "" if there is no such cgroup. id is the runtime's.
func (t *Tree) Container(podUID, id string) Group {
	pod := string(t.Pod(podUID))
	if pod == "" || id == "" {
		return ""
	}
	for _, name := range children(pod) {
		// CRI-O's monitor process has the id too, but is no part of the container.
		if strings.HasSuffix(strings.TrimSuffix(name, ".scope"), id) && !strings.HasPrefix(name, "crio-conmon-") {
			return Group(filepath.Join(pod, name))
		}
	}
	return ""
}

func children(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // Cgroups come and go.
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}
