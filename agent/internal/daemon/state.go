package daemon

import (
	"errors"
	"io/fs"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

// A state is the two labels of oakum_container_state. Both come from fixed lists.
type state struct{ name, reason string }

var (
	activeReporting = state{"active", "reporting"}
	activeSmallHeap = state{"active", "small_heap"}
	activeOverLimit = state{"active", "stats_over_limit"}

	inactiveNotRunning   = state{"inactive", "not_running"}
	inactiveStatic       = state{"inactive", "static_binary"}
	inactivePrivileged   = state{"inactive", "setuid_binary"}
	inactiveOwnAllocator = state{"inactive", "own_allocator"}
	inactiveNotLoaded    = state{"inactive", "library_not_loaded"}

	unknownUnreadable = state{"unknown", "stats_unreadable"}
	unknownOverLimit  = state{"unknown", "stats_over_limit"}
	unknownStalled    = state{"unknown", "stats_stalled"}
)

// uninjected has no series, since it would be that of most containers.
var uninjected = state{agentv1.StateUninjected, "not_opted_in"}

// leftAlone is the state of a container that was not injected, and zero for one that was.
func leftAlone(container discover.Container) state {
	switch {
	case container.Unrecorded:
		return uninjected
	case container.Skipped != "":
		return state{"skipped", string(container.Skipped)}
	}
	return state{}
}

// evidence is all that was seen of one container.
type evidence struct {
	leftAlone            state // zero if it was injected
	life                 discover.Life
	dirErr               error
	readable, unreadable int // live segments
	markers              statsdir.Markers
	preload              discover.Preload
}

func (e evidence) state() state {
	overLimit := errors.Is(e.dirErr, statsdir.ErrOverBudget)
	// The kubelet makes a container's directory just before starting it.
	neverStarted := e.life == discover.LifeUnknown && errors.Is(e.dirErr, fs.ErrNotExist)
	switch {
	case e.leftAlone != state{}:
		return e.leftAlone
	// A held lock is fresher news than the pod's status.
	case e.readable > 0 && overLimit:
		return activeOverLimit
	case e.readable > 0:
		return activeReporting
	case e.life == discover.NotRunning, neverStarted:
		return inactiveNotRunning
	case overLimit:
		return unknownOverLimit
	case e.dirErr != nil, e.unreadable > 0:
		return unknownUnreadable
	// The process outranks the markers, which a start-up script or an exec probe may have left.
	case e.preload == discover.PreloadStatic:
		return inactiveStatic
	case e.preload == discover.PreloadPrivileged:
		return inactivePrivileged
	case e.preload == discover.PreloadAbsent:
		return inactiveNotLoaded
	case e.markers.StoodAside:
		return inactiveOwnAllocator
	case e.markers.Loaded, e.preload == discover.PreloadMapped:
		return activeSmallHeap
	}
	return inactiveNotLoaded
}
