package usage

import (
	"encoding/binary"
	"path"
	"regexp"
	"slices"

	"oakum.io/oakum/agent/internal/report"
)

// Sites are matched by so many of their own functions, and those that are left over by fewer.
var matchDepths = []int{6, 1}

var copySuffix = regexp.MustCompile(`(\.(part|isra|constprop|cold|lto_priv|llvm|\d+))+$`)

// A match is the sites that two profiles have for one piece of code, worst first.
type match struct{ before, after []*Site }

// matchSites goes by the names of functions, since lines and addresses change with every build.
func matchSites(before, after *Profile) (matches []match, gone, added [][]*Site) {
	numbers := map[string]uint32{}
	sides := [2]side{newSide(before, numbers), newSide(after, numbers)}
	for _, depth := range matchDepths {
		groups := map[string]*[2][]*Site{}
		var order []*[2][]*Site
		for i := range sides {
			for _, site := range sides[i].unmatched {
				key := sides[i].key(site, depth)
				if groups[key] == nil {
					groups[key] = new([2][]*Site)
					order = append(order, groups[key])
				}
				groups[key][i] = append(groups[key][i], site)
			}
		}
		gone, added = nil, nil
		for _, group := range order {
			switch {
			case group[1] == nil:
				gone = append(gone, group[0])
			case group[0] == nil:
				added = append(added, group[1])
			default:
				matches = append(matches, match{group[0], group[1]})
			}
		}
		sides[0].unmatched, sides[1].unmatched = slices.Concat(gone...), slices.Concat(added...)
	}
	return matches, gone, added
}

type side struct {
	profile   *Profile
	names     []uint32 // for each frame; equal for one function on both sides
	unmatched []*Site
}

func newSide(p *Profile, numbers map[string]uint32) side {
	s := side{profile: p, names: make([]uint32, len(p.Frames))}
	for i, frame := range p.Frames {
		// A compiler's copies of a function have suffixes such as ".part.0", and parameters come and go.
		name := copySuffix.ReplaceAllString(report.FunctionName(frame), "")
		if name == "" {
			name = path.Base(frame.Module) + "+" + frame.Offset
		}
		if _, known := numbers[name]; !known {
			numbers[name] = uint32(len(numbers))
		}
		s.names[i] = numbers[name]
	}
	for i := range p.Sites {
		s.unmatched = append(s.unmatched, &p.Sites[i])
	}
	return s
}

func (s *side) key(site *Site, depth int) string {
	var key []byte
	stack := s.profile.ownStack(site)
	for _, frame := range stack[:min(len(stack), depth)] {
		key = binary.LittleEndian.AppendUint32(key, s.names[frame])
	}
	return string(key)
}
