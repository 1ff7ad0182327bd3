// Package mutate turns a pod into the same pod under the allocator. It is pure: no I/O, no clock.
//
// Lists only ever grow at their end, so a patch never moves an element, and fields that these API
// types do not know stay where they were.
// Imports: injector/contract.
package mutate

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

// maxContainers bounds the work for one pod, and how much it can grow.
const maxContainers = 100

// platformSidecars are the names that service meshes, secret stores and the like give the containers
// which they add. Those are not the pod owner's to fix, most are static, and their heaps hold keys.
var platformSidecars = []string{
	"istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane", "envoy-sidecar", "queue-proxy", "daprd",
	"vault-agent", "cloud-sql-proxy", "cloudsql-proxy", "oauth-proxy", "oauth2-proxy", "kube-rbac-proxy",
}

var sandboxClass = regexp.MustCompile(`gvisor|runsc|kata`)

// Result is a pod as it should be admitted, and what its author should be told.
type Result struct {
	Pod      *corev1.Pod
	Warnings []string
}

// Namespace is what is known of the place where a pod is created.
type Namespace struct {
	OptedIn bool
	// Limits are those of all its LimitRanges.
	Limits        []corev1.LimitRangeItem
	LimitsUnknown bool
}

// injection is one pass over one pod.
type injection struct {
	pod       *corev1.Pod
	namespace Namespace
	config    Config
	settings  settings
	warnings  []string
	// usersSpillVolume is set if the pod brought its own, which is never changed.
	usersSpillVolume bool
}

// Pod injects the allocator into a copy of pod, if it opted in. The pod's own label overrules its
// namespace's. Giving Pod its own output changes nothing.
func Pod(pod *corev1.Pod, namespace Namespace, config Config) Result {
	in := injection{pod: pod.DeepCopy(), namespace: namespace, config: config}
	if in.wanted() {
		in.run()
	}
	return Result{Pod: in.pod, Warnings: in.warnings}
}

func (in *injection) warn(format string, arguments ...any) {
	in.warnings = append(in.warnings, "oakum: "+fmt.Sprintf(format, arguments...))
}

func (in *injection) wanted() bool {
	on := in.namespace.OptedIn
	if label, found := in.pod.Labels[contract.LabelInject]; found {
		var err error
		if on, err = parseSwitch(label); err != nil {
			in.warn("not injected: label %s is %.63q: %v", contract.LabelInject, label, err)
		}
	}
	// A mirror pod only describes what a kubelet already runs.
	if _, mirror := in.pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror || !on {
		return false
	}
	namespace := in.pod.Namespace
	if strings.HasPrefix(namespace, "kube-") || strings.HasPrefix(namespace, "openshift-") ||
		slices.Contains(in.config.ExcludedNamespaces, namespace) {
		in.warn("not injected: namespace %.63q is excluded", namespace)
		return false
	}
	if len(in.pod.Spec.Containers) > maxContainers {
		in.warn("not injected: the pod has more than %d containers", maxContainers)
		return false
	}
	return true
}

func (in *injection) run() {
	podReason := in.reasonToSkipPod()
	record := contract.Record{Skipped: map[string]contract.SkipReason{}}
	var injected, fresh []*corev1.Container
	for i := range in.pod.Spec.Containers {
		container := &in.pod.Spec.Containers[i]
		if !isInjected(container) {
			reason := podReason
			if reason == "" {
				reason = in.reasonToSkipContainer(container)
			}
			if reason != "" {
				record.Skipped[container.Name] = reason
				continue
			}
			fresh = append(fresh, container)
		}
		injected = append(injected, container)
		record.Injected = append(record.Injected, container.Name)
	}

	if in.pod.Annotations == nil {
		in.pod.Annotations = map[string]string{}
	}
	record.Write(in.pod.Annotations)
	if podReason != "" || len(injected) == 0 {
		return
	}

	in.usersSpillVolume = in.hasUsersSpillVolume()
	in.deliverLibrary(injected[0])
	in.addVolume(contract.VolumeStats, memoryVolume())
	for _, container := range fresh {
		in.configure(container)
	}
	// Another webhook may have replaced LD_PRELOAD since the last pass.
	for _, container := range injected {
		in.preload(container)
	}
	in.sizeSpillVolume()
	if in.config.Sidecar {
		in.addSidecar(injected[0])
	}
	in.allowScaleDown()
}

func (in *injection) reasonToSkipPod() contract.SkipReason {
	spec := &in.pod.Spec
	if spec.OS != nil && spec.OS.Name != corev1.Linux || spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows) {
		return contract.SkipNotLinux
	}
	var problems []string
	if in.settings, problems = readSettings(in.pod, in.config); len(problems) > 0 {
		for _, problem := range problems[:min(len(problems), 10)] {
			in.warn("%s", problem)
		}
		return contract.SkipBadAnnotation
	}
	// Their memory volumes are inside the sandbox, where only a sidecar can read the statistics.
	if class := spec.RuntimeClassName; class != nil && sandboxClass.MatchString(*class) && !in.config.Sidecar {
		in.warn("not injected: the node's agent cannot see into the runtime class %.63q; that takes agent.mode=sidecar", *class)
		return contract.SkipSandboxed
	}
	if name := in.takenName(); name != "" {
		in.warn("not injected: the pod already has a volume or container named %.63q", name)
		return contract.SkipConflict
	}
	return ""
}

// takenName finds a name that we need and the pod's author used. A volume named like the spill
// volume is no conflict: that is how a pod chooses its disk.
func (in *injection) takenName() string {
	spec := &in.pod.Spec
	names := map[string]bool{}
	for i := range spec.Containers {
		names[spec.Containers[i].Name] = true
	}
	if !slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return isInjected(&c) }) {
		for i := range spec.InitContainers {
			names[spec.InitContainers[i].Name] = true
		}
		for i := range spec.Volumes {
			switch name := spec.Volumes[i].Name; name {
			case contract.VolumeLib, contract.VolumePreload, contract.VolumeStats, podInfoVolume:
				return name
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if name == contract.InstallContainer || strings.HasPrefix(name, contract.InspectContainerPrefix) ||
			name == contract.SidecarContainer && in.config.Sidecar {
			return name
		}
	}
	return ""
}

func (in *injection) reasonToSkipContainer(container *corev1.Container) contract.SkipReason {
	if in.settings.containers != nil && !slices.Contains(in.settings.containers, container.Name) {
		return contract.SkipNotSelected
	}
	if in.settings.containers == nil && slices.Contains(platformSidecars, container.Name) {
		return contract.SkipNotSelected
	}
	// If the loader may not open our library, the image's own preload is lost with it.
	if in.settings.containers == nil && in.hasOwnAppArmorProfile(container) {
		in.warn("container %.63q not injected: its AppArmor profile may forbid /oakum; if it does not, name the container in %s", container.Name, contract.AnnotationContainers)
		return contract.SkipConflict
	}
	for _, mount := range container.VolumeMounts {
		if where := path.Join("/", mount.MountPath); where == "/oakum" || strings.HasPrefix(where, "/oakum/") {
			in.warn("container %.63q not injected: it mounts a volume at %.63q, and /oakum is needed", container.Name, where)
			return contract.SkipConflict
		}
	}
	if findEnv(container, envStatsDir) != nil {
		in.warn("container %.63q not injected: it sets %s itself", container.Name, envStatsDir)
		return contract.SkipConflict
	}
	return ""
}

// isInjected trusts the spec, not the record, which can be copied from another pod.
func isInjected(container *corev1.Container) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return mount.Name == contract.VolumeStats && mount.MountPath == contract.StatsDir(container.Name)
	})
}
