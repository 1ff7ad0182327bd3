package history

import (
	"cmp"
	"time"
)

// An Origin ties a record to one namespace, of all that have had its name.
type Origin struct {
	NamespaceUID string `json:"namespace_uid,omitempty"` // empty if the API server could not tell
	// PodCreated is by the API server's clock, so a namespace that is younger is another.
	PodCreated time.Time `json:"pod_created,omitzero"`
}

// DropFormer discards the records that earlier namespaces of this one's name have left. One with no
// origin, from release 0.1, goes by when it was written.
func (s *Store) DropFormer(namespace, uid string, created time.Time) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for _, kept := range s.list() {
		own := kept.NamespaceUID == uid || kept.NamespaceUID == "" && !created.After(cmp.Or(kept.PodCreated, kept.Written))
		if kept.Kind == kindRecord && kept.Key.Namespace == namespace && !own {
			s.discard(kept)
		}
	}
}
