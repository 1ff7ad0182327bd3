package discover

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"

	"oakum.io/oakum/injector/contract"
)

// A restarted agent must not undo the switch before it has read it. Nor may a ConfigMap that can
// never be read keep a pod's own switch from being turned off.
const patienceWithFleet = time.Minute

// Fleet follows the ConfigMap that holds the kill switch of all pods.
type Fleet struct {
	client   cache.Getter
	name     cache.ObjectName
	store    cache.Store
	informer cache.Controller
	started  time.Time
}

// ParseConfigMapName reads NAMESPACE/NAME.
func ParseConfigMapName(text string) (cache.ObjectName, error) {
	namespace, name, _ := strings.Cut(strings.TrimSpace(text), "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return cache.ObjectName{}, fmt.Errorf("%q is not the NAMESPACE/NAME of a ConfigMap", text)
	}
	return cache.NewObjectName(namespace, name), nil
}

// NewFleet returns a source of the fleet's kill switch.
func NewFleet(client cache.Getter, configMap cache.ObjectName) *Fleet {
	return &Fleet{client: client, name: configMap}
}

// Start returns at once, and follows the ConfigMap until ctx ends.
func (f *Fleet) Start(ctx context.Context, events Events) {
	f.started = time.Now()
	f.store, f.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: events.listWatch(f.client, "configmaps", f.name.Namespace, fields.OneTermEqualSelector("metadata.name", f.name.Name)),
		ObjectType:    &corev1.ConfigMap{},
		Handler:       events.handler(),
	})
	go f.informer.RunWithContext(ctx)
}

// Switch returns the position last heard of. Call it only after Start.
func (f *Fleet) Switch() Switch {
	if !f.informer.HasSynced() && time.Since(f.started) < patienceWithFleet {
		return Undecided
	}
	object, _, _ := f.store.GetByKey(f.name.String())
	if configMap, exists := object.(*corev1.ConfigMap); exists {
		return readSwitch(configMap.Data, contract.KillSwitchKey)
	}
	return Off
}
