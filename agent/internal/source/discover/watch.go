package discover

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Events tells a source's user what happens. The functions must not block.
type Events struct {
	Changed func()
	// Finished is given a pod that has succeeded or failed, before the source stops listing it. It may be nil.
	Finished func(*Pod)
	// Failed is called for each request that fails. The source retries, and keeps what it knows.
	Failed func(resource string, err error)
}

func (e Events) handler() cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { e.Changed() },
		UpdateFunc: func(any, any) { e.Changed() },
		DeleteFunc: func(any) { e.Changed() },
	}
}

// listWatch reports failures itself, because an informer retries a refused connection in silence.
func (e Events) listWatch(client cache.Getter, resource, namespace string, selector fields.Selector) *cache.ListWatch {
	requests := cache.NewListWatchFromClient(client, resource, namespace, selector)
	report := func(ctx context.Context, err error) error {
		if err != nil && ctx.Err() == nil {
			e.Failed(resource, err)
		}
		return err
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := requests.ListWithContext(ctx, options)
			return list, report(ctx, err)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			changes, err := requests.WatchWithContext(ctx, options)
			return changes, report(ctx, err)
		},
	}
}
