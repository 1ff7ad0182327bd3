package daemon

import (
	"sync/atomic"

	"oakum.io/oakum/agent/internal/source/discover"
)

// perPod holds a T for each pod that exists. One loop calls update; anyone may call get.
type perPod[T any] struct {
	byUID atomic.Pointer[map[string]*T]
}

// update makes a T for each new pod, and forgets and returns those of the pods that are gone.
func (p *perPod[T]) update(pods []*discover.Pod) (gone []*T) {
	next := make(map[string]*T, len(pods))
	for _, pod := range pods {
		if next[pod.UID] = p.get(pod); next[pod.UID] == nil {
			next[pod.UID] = new(T)
		}
	}
	if last := p.byUID.Swap(&next); last != nil {
		for uid, value := range *last {
			if next[uid] == nil {
				gone = append(gone, value)
			}
		}
	}
	return gone
}

// get returns nil for a pod that update has not seen.
func (p *perPod[T]) get(pod *discover.Pod) *T {
	if byUID := p.byUID.Load(); byUID != nil {
		return (*byUID)[pod.UID]
	}
	return nil
}
