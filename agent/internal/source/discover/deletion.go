package discover

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

// Deletion follows a ConfigMap until ctx ends. Its result says whether it was there, and is no more.
func Deletion(ctx context.Context, client cache.Getter, name cache.ObjectName) (isDeleted func() bool) {
	var deleted atomic.Bool
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, "configmaps", name.Namespace, fields.OneTermEqualSelector("metadata.name", name.Name)),
		ObjectType:    &corev1.ConfigMap{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { deleted.Store(false) },
			DeleteFunc: func(any) { deleted.Store(true) },
		},
	})
	go informer.RunWithContext(ctx)
	return deleted.Load
}
