package daemon

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"oakum.io/oakum/agent/internal/source/discover"
)

// trackers are those of one pod. Each is handed out for closing exactly once, even if the pod goes while
// it is being read, since a tracker holds descriptors.
type trackers struct {
	mutex  sync.Mutex
	byName map[string]*tracker
	closed bool

	goProcesses atomic.Int32
}

// of is for the pod's task alone.
func (t *trackers) of(pod *discover.Pod, container string, s *services) *tracker {
	t.mutex.Lock()
	found := t.byName[container]
	t.mutex.Unlock()
	if found != nil {
		return found
	}
	found = &tracker{key: keyOf(pod, container), goHeaps: newGoHeaps(s.Proc, &t.goProcesses, s.goBudget), trail: s.store.Trail(keyOf(pod, container), pod.UID)}
	if saved := found.trail.Run; saved != nil {
		found.gauge.current.id, found.gauge.current.History, found.trail.Run = saved.ID, saved.History, nil
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if found.closed, found.gauge.closed = t.closed, t.closed; t.byName == nil {
		t.byName = map[string]*tracker{}
	}
	if t.closed {
		found.goHeaps.End()
	}
	t.byName[container] = found
	return found
}

// retain gives up those of containers that the pod no longer lists.
func (t *trackers) retain(pod *discover.Pod) (others []*tracker) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for name, found := range t.byName {
		if pod.Container(name).Name == "" {
			others = append(others, found)
			delete(t.byName, name)
		}
	}
	return others
}

// close gives up all.
func (t *trackers) close() []*tracker {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	all := slices.Collect(maps.Values(t.byName))
	t.byName, t.closed = nil, true
	return all
}
