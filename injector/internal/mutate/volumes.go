package mutate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

const (
	// The cluster autoscaler keeps a node whose pods have a disk emptyDir, unless it is listed here.
	annotationSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

func diskVolume() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}

// memoryVolume has no sizeLimit: the kubelet evicts a pod that passes one, and the pages are charged
// to the memory limit of the container that wrote them anyway.
func memoryVolume() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
}

func (in *injection) findVolume(name string) *corev1.Volume {
	for i := range in.pod.Spec.Volumes {
		if volume := &in.pod.Spec.Volumes[i]; volume.Name == name {
			return volume
		}
	}
	return nil
}

func (in *injection) addVolume(name string, source corev1.VolumeSource) {
	if in.findVolume(name) != nil {
		return
	}
	in.pod.Spec.Volumes = append(in.pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
}

// allowScaleDown tells the cluster autoscaler that our volumes hold nothing worth keeping.
func (in *injection) allowScaleDown() {
	names := contract.SplitList(in.pod.Annotations[annotationSafeToEvict])
	for _, name := range []string{contract.VolumeLib, contract.VolumePreload, contract.VolumeStats, contract.VolumeSpill} {
		if volume := in.findVolume(name); volume != nil && volume.EmptyDir != nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	in.pod.Annotations[annotationSafeToEvict] = strings.Join(names, ",")
}
