package webhook

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"oakum.io/oakum/injector/internal/mutate"
)

// limitRanges is apart from the manager's cache, so that a webhook which may not read them still serves.
type limitRanges struct{ informer cache.SharedIndexInformer }

func followLimitRanges(ctx context.Context, client cache.Getter) limitRanges {
	informer := cache.NewSharedIndexInformer(cache.NewListWatchFromClient(client, "limitranges", metav1.NamespaceAll, fields.Everything()),
		&corev1.LimitRange{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	go informer.RunWithContext(ctx)
	return limitRanges{informer}
}

func (l limitRanges) describe(namespace string, optedIn bool) mutate.Namespace {
	described := mutate.Namespace{OptedIn: optedIn, LimitsUnknown: l.informer == nil || !l.informer.HasSynced()}
	if described.LimitsUnknown {
		return described
	}
	found, _ := l.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // the index exists
	for _, object := range found {
		if limitRange, ok := object.(*corev1.LimitRange); ok {
			described.Limits = append(described.Limits, limitRange.Spec.Limits...)
		}
	}
	return described
}
