package mutate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"oakum.io/oakum/injector/contract"
)

// configureSpill gives a container a capped place on disk.
func (in *injection) configureSpill(container *corev1.Container) {
	limitBytes := in.settings.spillLimitBytes
	if findEnv(container, envSpillDir) == nil {
		in.addVolume(contract.VolumeSpill, diskVolume())
		addMount(container, corev1.VolumeMount{Name: contract.VolumeSpill, MountPath: contract.SpillDir(container.Name), SubPath: container.Name})
		defaultEnv(container, envSpillDir, contract.SpillDir(container.Name))

		share := in.ephemeralShareBytes()
		if share != 0 && share < limitBytes && in.findVolume(contract.VolumeSpill).EmptyDir != nil {
			limitBytes = share
			if in.settings.spillLimitChosen {
				in.warn("%s is lowered to %s for container %.63q, to stay within the pod's ephemeral-storage limit",
					contract.AnnotationSpillLimit, formatSize(share), container.Name)
			}
		}
	}
	defaultEnv(container, envSpillLimit, formatSize(limitBytes))
}

// ephemeralShareBytes is one container's part of half of the pod's ephemeral-storage limit, or 0
// with no limit. The kubelet counts an emptyDir against the sum of the containers' limits.
func (in *injection) ephemeralShareBytes() int64 {
	var total resource.Quantity
	for i := range in.pod.Spec.Containers {
		total.Add(*in.pod.Spec.Containers[i].Resources.Limits.StorageEphemeral())
	}
	if total.Sign() <= 0 || total.CmpInt64(maxSizeBytes) > 0 {
		return 0
	}
	return max(total.Value()/2/int64(len(in.pod.Spec.Containers))/mebibyte*mebibyte, minSizeBytes)
}

// sizeSpillVolume keeps the volume's limit, past which the kubelet evicts, well above the sum of
// the caps, at which the allocator merely stops spilling. It never lowers a limit.
func (in *injection) sizeSpillVolume(injected []*corev1.Container) {
	volume := in.findVolume(contract.VolumeSpill)
	if volume == nil || volume.EmptyDir == nil {
		return
	}
	var sumBytes int64
	for _, container := range injected {
		if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == contract.VolumeSpill }) {
			continue
		}
		bytes, known := spillLimitOf(container)
		if !known {
			volume.EmptyDir.SizeLimit = nil // no limit is surely above it
			return
		}
		sumBytes += bytes
	}
	neededBytes := (sumBytes+sumBytes/4)/mebibyte*mebibyte + 64*mebibyte
	if limit := volume.EmptyDir.SizeLimit; sumBytes != 0 && (limit == nil || limit.CmpInt64(neededBytes) < 0) {
		volume.EmptyDir.SizeLimit = resource.NewQuantity(neededBytes, resource.BinarySI)
	}
}

func spillLimitOf(container *corev1.Container) (bytes int64, known bool) {
	entry := findEnv(container, envSpillLimit)
	if entry == nil {
		return 0, false
	}
	bytes, err := parseSize(entry.Value)
	return bytes, err == nil
}
