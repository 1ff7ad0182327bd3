package mutate

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"oakum.io/oakum/injector/contract"
)

// A need is what one of our containers asks for, of each resource that the pod's own containers name.
type need map[corev1.ResourceName]struct{ request, limit resource.Quantity }

var (
	// The limits are for the container runtime, which starts a container from inside its cgroup.
	initNeed = need{
		corev1.ResourceCPU:              {resource.MustParse("10m"), resource.MustParse("200m")},
		corev1.ResourceMemory:           {resource.MustParse("16Mi"), resource.MustParse("32Mi")},
		corev1.ResourceEphemeralStorage: {resource.MustParse("1Mi"), resource.MustParse("16Mi")},
	}
	sidecarNeed = need{
		corev1.ResourceCPU:              {resource.MustParse("10m"), resource.MustParse("100m")},
		corev1.ResourceMemory:           {resource.MustParse("64Mi"), resource.MustParse("64Mi")},
		corev1.ResourceEphemeralStorage: {resource.MustParse("64Mi"), resource.MustParse("64Mi")},
	}
)

// initResources sizes an init container. A pod is charged the larger of its init containers and the
// sum of the others, and only the others can be resized. So ours are small, and never larger than
// model: the pod's charge is its own containers', before a resize and after it.
func (in *injection) initResources(model *corev1.Container) corev1.ResourceRequirements {
	own := in.resourcesLike(model, initNeed)
	for _, lists := range [][2]corev1.ResourceList{{own.Requests, model.Resources.Requests}, {own.Limits, model.Resources.Limits}} {
		for name, quantity := range lists[0] {
			// Only model is known to pass LimitRanges that we could not read.
			if most := lists[1][name]; most.Cmp(quantity) < 0 || in.namespace.LimitsUnknown {
				lists[0][name] = most
			}
		}
	}
	return own
}

// resourcesLike names the same requests and limits as model does, and makes them equal where model's
// are. That keeps the QoS class, and satisfies a quota that demands them.
func (in *injection) resourcesLike(model *corev1.Container, needed need) corev1.ResourceRequirements {
	own := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for name, size := range needed {
		request, limit := model.Resources.Requests[name], model.Resources.Limits[name]
		if !limit.IsZero() {
			own.Limits[name] = in.namespace.allow(name, size.limit)
		}
		switch {
		case request.IsZero():
			if _, named := model.Resources.Requests[name]; named {
				own.Requests[name] = request // or it would default to the limit
			}
		case request.Equal(limit) || in.namespace.boundsRatio(name):
			own.Requests[name] = in.namespace.allow(name, size.limit)
		default:
			own.Requests[name] = in.namespace.allow(name, size.request)
		}
	}
	return own
}

// allow returns the nearest quantity that the namespace allows a container.
func (n Namespace) allow(name corev1.ResourceName, quantity resource.Quantity) resource.Quantity {
	for _, item := range n.Limits {
		if least, found := item.Min[name]; found && item.Type == corev1.LimitTypeContainer && quantity.Cmp(least) < 0 {
			quantity = least
		}
		if most, found := item.Max[name]; found && item.Type == corev1.LimitTypeContainer && quantity.Cmp(most) > 0 {
			quantity = most
		}
	}
	return quantity
}

func (n Namespace) boundsRatio(name corev1.ResourceName) bool {
	for _, item := range n.Limits {
		if _, found := item.MaxLimitRequestRatio[name]; found {
			return true
		}
	}
	return false
}

// sharedLimitBytes is a container's part of the pod's own memory limit, or 0 if its cgroup tells the
// truth. The kubelet gives the whole of that limit to each container that has none. Each gets its
// request, and an equal part of what nobody has requested or is limited to.
func (in *injection) sharedLimitBytes(container *corev1.Container) int64 {
	spec := &in.pod.Spec
	if spec.Resources == nil || spec.Resources.Limits.Memory().IsZero() || !container.Resources.Limits.Memory().IsZero() {
		return 0
	}
	running := append([]corev1.Container{}, spec.Containers...)
	for _, sidecar := range spec.InitContainers {
		if sidecar.RestartPolicy != nil && sidecar.Name != contract.SidecarContainer {
			running = append(running, sidecar)
		}
	}
	if len(running) == 1 {
		return 0
	}
	spareBytes, sharers := spec.Resources.Limits.Memory().Value(), int64(0)
	for _, each := range running {
		if limit := each.Resources.Limits.Memory(); limit.IsZero() {
			spareBytes -= each.Resources.Requests.Memory().Value()
			sharers++
		} else {
			spareBytes -= limit.Value()
		}
	}
	// Limits may add up to more than the pod's, and then the others cannot all be at theirs.
	evenBytes := spec.Resources.Limits.Memory().Value() / int64(len(running))
	if spareBytes <= 0 {
		return max(container.Resources.Requests.Memory().Value(), evenBytes)
	}
	return container.Resources.Requests.Memory().Value() + spareBytes/sharers
}
