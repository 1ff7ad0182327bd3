package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// OfProcess returns a process's cgroup and those above it, innermost first. It leaves out those that
// have no memory controller or are hidden. listing is the text of /proc/PID/cgroup.
func OfProcess(mount, listing string) (groups []Group) {
	root, controller := memoryRoot(mount), ""
	if root != mount {
		controller = "memory"
	}
	for line := range strings.Lines(listing) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		// A path outside the reader's cgroup namespace starts with "/..".
		if len(parts) < 3 || !slices.Contains(strings.Split(parts[1], ","), controller) || !filepath.IsLocal("."+parts[2]) {
			continue
		}
		for dir := filepath.Join(root, parts[2]); strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
			if _, err := Group(dir).Read(); err == nil {
				groups = append(groups, Group(dir))
			}
		}
	}
	return groups
}

// HoldsOnly reports whether the cgroup has processes, and they are all among these.
func (g Group) HoldsOnly(pids []int) bool {
	listing, _ := os.ReadFile(string(g) + "/cgroup.procs")
	members := strings.Fields(string(listing))
	return len(members) > 0 && len(children(string(g))) == 0 && !slices.ContainsFunc(members, func(member string) bool {
		pid, _ := strconv.Atoi(member)
		return !slices.Contains(pids, pid)
	})
}
