package analyze

import (
	"slices"

	"oakum.io/oakum/agent/internal/abi"
)

const (
	leastGroup = 3
	// Where so many stacks leak from one frame, those with under this share of the bytes are summed.
	crowd, minorShare = 32, 1.0 / 16
	// A group is narrowed to a branch that has this share of its rise.
	narrowingShare = 7.0 / 8
)

// family judges the sites that share their innermost frame: one by one, and then the rest together,
// since one line may leak a little under each of many stacks.
func (j *judge) family(sites []*abi.Site) (leaks []Leak) {
	var leaking, rest []*abi.Site
	var bytes float64
	crowded := false
	for _, site := range sites {
		bytes += float64(site.LiveBytes)
		if isRemainder(site) {
			rest, crowded = append(rest, site), true
		} else if leak, found := j.site(site); found {
			leaks, leaking = append(leaks, leak), append(leaking, site)
		} else {
			rest = append(rest, site)
		}
	}
	if !crowded && len(leaks) <= crowd {
		return append(leaks, j.group(rest)...)
	}
	var major []Leak
	for i, leak := range leaks {
		if float64(leak.LiveBytes) >= minorShare*bytes || leak.Lost && len(leaks) <= crowd {
			major = append(major, leak)
		} else {
			rest = append(rest, leaking[i])
		}
	}
	// A large and level site among them can hide the sum's rise, and never makes a leak less of one.
	for _, sum := range j.group(rest) {
		major = append(major, sum)
		leaks = slices.DeleteFunc(leaks, func(leak Leak) bool { return hasPrefix(leak.Stack, sum.Stack) })
	}
	for _, leak := range leaks {
		if !slices.ContainsFunc(major, func(other Leak) bool { return slices.Equal(other.Stack, leak.Stack) }) {
			major = append(major, leak)
		}
	}
	return major
}

// group finds the longest stacks that sites share, and under which they leak together.
func (j *judge) group(sites []*abi.Site) (leaks []Leak) {
	if len(sites) < leastGroup && !slices.ContainsFunc(sites, isRemainder) {
		return nil
	}
	whole := sites[0]
	for _, site := range sites[1:] {
		whole = sum(*whole, site)
		for !hasPrefix(site.Stack(), whole.Stack()) {
			whole.FrameCount = uint32(len(whole.Stack()) - 1)
		}
	}
	leak, found := j.site(whole)
	// Any program's start adds up to a short rise.
	found = found && (leak.Growing || whole.RisingSecondsTotal >= heldRiseSeconds)
	if branches := branchesAt(sites, len(whole.Stack())); len(branches) > 1 {
		for _, branch := range branches {
			if !found || rise(branch) >= narrowingShare*rise(sites) {
				leaks = append(leaks, j.group(branch)...)
			}
		}
	}
	if found && len(leaks) == 0 {
		leak.Shared = true
		leaks = append(leaks, leak)
	}
	return leaks
}

// branchesAt parts sites by one frame. A stack that ends before it is a branch by itself.
func branchesAt(sites []*abi.Site, depth int) (branches [][]*abi.Site) {
	positions := map[uint64]int{}
	for _, site := range sites {
		if len(site.Stack()) <= depth {
			branches = append(branches, []*abi.Site{site})
		} else if position, seen := positions[site.Frames[depth]]; seen {
			branches[position] = append(branches[position], site)
		} else {
			positions[site.Frames[depth]], branches = len(branches), append(branches, []*abi.Site{site})
		}
	}
	return branches
}

// rise is what sites have gained in the newer half of the longest history that is nearly full.
func rise(sites []*abi.Site) (bytes float64) {
	for _, site := range sites {
		before := site.HistoryKib[0][abi.HistoryPoints/2]
		for _, level := range site.HistoryKib[1:] {
			if kib := level[abi.HistoryPoints/2]; kib > 0 {
				before = kib
			}
		}
		bytes += float64(site.LiveBytes) - 1024*float64(before)
	}
	return bytes
}

func isRemainder(site *abi.Site) bool { return site.Flags&abi.SiteRemainder != 0 }

func hasPrefix(stack, prefix []uint64) bool {
	return len(stack) >= len(prefix) && slices.Equal(stack[:len(prefix)], prefix)
}

// Covers reports whether a record is part of the leak.
func (l Leak) Covers(site *abi.Site) bool {
	return abi.SameLeak(site.Stack(), l.Stack) || l.Shared && hasPrefix(site.Stack(), l.Stack)
}
