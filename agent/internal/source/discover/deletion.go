package discover

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

// An uninstall ends the agent within this time. One that lives on has only lost its ConfigMap.
var deletionCountsFor = 10 * time.Minute

// Deletion follows a ConfigMap until ctx ends. Its result says whether it has just been deleted.
func Deletion(ctx context.Context, client cache.Getter, name cache.ObjectName) (isDeleted func() bool) {
	var deleted atomic.Pointer[time.Time]
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, "configmaps", name.Namespace, fields.OneTermEqualSelector("metadata.name", name.Name)),
		ObjectType:    &corev1.ConfigMap{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { deleted.Store(nil) },
			DeleteFunc: func(any) { deleted.Store(new(time.Now())) },
		},
	})
	go informer.RunWithContext(ctx)
	return func() bool {
		at := deleted.Load()
		return at != nil && time.Since(*at) < deletionCountsFor
	}
}
