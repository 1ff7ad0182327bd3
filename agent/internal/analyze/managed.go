package analyze

import "oakum.io/oakum/agent/internal/abi"

func isManaged(site *abi.Site) bool { return site.Flags&abi.SiteManaged != 0 }

// stalled is holdsOn for a site in a runtime's own heap, as when its collector thrashes before the kill. Nothing
// sees whether such bytes are used, so a full cache looks the same: it counts only for as long as it had risen.
func (h *history) stalled() bool {
	const level = 0.98
	present := h.points[len(h.points)-1]
	top := len(h.points) - 1
	for top > 0 && h.points[top-1].retained >= level*present.retained {
		top--
	}
	if top < windowParts || top == len(h.points)-1 {
		return false
	}
	since := min(h.points[top-windowParts].seconds, h.points[top].seconds-max(heldRiseSeconds, present.seconds-h.points[top].seconds))
	var rise window
	for position, p := range h.points[:top+1] {
		if p.seconds <= since {
			rise = rise[:0]
		}
		rise = append(rise, position)
	}
	return h.points[0].seconds <= since && h.risesSteadily(rise) && !h.fades(rise)
}
