package daemon

import (
	"maps"
	"slices"
	"sync"

	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/source/discover"
)

// dossiers are those of one pod. Each is handed out for closing exactly once, even if the pod goes while
// it is being read, since a dossier holds descriptors.
type dossiers struct {
	mutex  sync.Mutex
	byName map[string]*dossier
	closed bool
}

// of is for the pod's errand alone.
func (d *dossiers) of(pod *discover.Pod, container string, store *history.Store) *dossier {
	d.mutex.Lock()
	found := d.byName[container]
	d.mutex.Unlock()
	if found != nil {
		return found
	}
	found = &dossier{key: keyOf(pod, container), trail: store.Trail(keyOf(pod, container), pod.UID)}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if found.closed = d.closed; d.byName == nil {
		d.byName = map[string]*dossier{}
	}
	d.byName[container] = found
	return found
}

// retain gives up those of containers that the pod no longer lists.
func (d *dossiers) retain(pod *discover.Pod) (others []*dossier) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for name, found := range d.byName {
		if !slices.ContainsFunc(pod.Containers, func(c discover.Container) bool { return c.Name == name && c.Skipped == "" }) {
			others = append(others, found)
			delete(d.byName, name)
		}
	}
	return others
}

// close gives up all.
func (d *dossiers) close() []*dossier {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	all := slices.Collect(maps.Values(d.byName))
	d.byName, d.closed = nil, true
	return all
}
