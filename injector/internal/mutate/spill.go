package mutate

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"oakum.io/oakum/injector/contract"
)

const (
	mebibyte = 1 << 20
	// A smaller limit is a forgotten unit. The upper bound keeps a pod's sum far from overflow.
	leastSpillLimit, mostSpillLimit = mebibyte, 1 << 46
)

var errSpillLimit = errors.New("write a size from 1Mi to 64Ti, with its unit")

func parseSpillLimit(text string) (contract.Size, error) {
	limit, err := contract.ParseSize(text)
	if err != nil || limit < leastSpillLimit || limit > mostSpillLimit {
		return 0, errSpillLimit
	}
	return limit, nil
}

// configureSpill gives a container a capped place on disk.
func (in *injection) configureSpill(container *corev1.Container) {
	limit := in.settings.spillLimit
	if findEnv(container, envSpillDir) == nil {
		in.addVolume(contract.VolumeSpill, diskVolume())
		addMount(container, corev1.VolumeMount{Name: contract.VolumeSpill, MountPath: contract.SpillDir(container.Name), SubPath: container.Name})
		defaultEnv(container, envSpillDir, contract.SpillDir(container.Name))

		if share := contract.Size(in.diskShareBytes()); share < limit && findEnv(container, envSpillLimit) == nil {
			limit = share
			in.warn("container %.63q may spill only %s, so that the pod stays within half of its limit on disk; "+
				"to allow more, raise limits.ephemeral-storage, which a LimitRange may have set, or the volume's sizeLimit", container.Name, share)
		}
	}
	defaultEnv(container, envSpillLimit, limit.String())
	defaultEnv(container, contract.EncryptionVariable, in.config.SpillEncryption)
}

// diskShareBytes is one container's part of half of what the pod may put in the spill volume before
// the kubelet evicts it: the sum of the containers' ephemeral-storage limits, or its own sizeLimit.
func (in *injection) diskShareBytes() int64 {
	emptyDir := in.findVolume(contract.VolumeSpill).EmptyDir
	if emptyDir == nil {
		return mostSpillLimit
	}
	var allowed resource.Quantity
	for i := range in.pod.Spec.Containers {
		allowed.Add(*in.pod.Spec.Containers[i].Resources.Limits.StorageEphemeral())
	}
	if own := emptyDir.SizeLimit; in.usersSpillVolume && own != nil && own.Sign() > 0 && (allowed.IsZero() || own.Cmp(allowed) < 0) {
		allowed = *own
	}
	if allowed.Sign() <= 0 || allowed.CmpInt64(mostSpillLimit) > 0 {
		return mostSpillLimit
	}
	return max(allowed.Value()/2/int64(len(in.pod.Spec.Containers))/mebibyte*mebibyte, leastSpillLimit)
}

// hasUsersSpillVolume tells a spill volume that the pod brought from one that an earlier pass sized.
func (in *injection) hasUsersSpillVolume() bool {
	volume := in.findVolume(contract.VolumeSpill)
	if volume == nil {
		return false
	}
	ours := in.spillVolumeLimit()
	return ours == nil || volume.EmptyDir == nil || volume.EmptyDir.SizeLimit == nil || !ours.Equal(*volume.EmptyDir.SizeLimit)
}

func (in *injection) sizeSpillVolume() {
	if volume := in.findVolume(contract.VolumeSpill); volume != nil && !in.usersSpillVolume {
		volume.EmptyDir.SizeLimit = in.spillVolumeLimit()
	}
}

// spillVolumeLimit, past which the kubelet evicts, is well above the sum of the caps, at which the
// allocator merely stops spilling. It is nil if a cap is unknown, as one by valueFrom is.
func (in *injection) spillVolumeLimit() *resource.Quantity {
	var sumBytes int64
	for i := range in.pod.Spec.Containers {
		container := &in.pod.Spec.Containers[i]
		if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == contract.VolumeSpill }) {
			continue
		}
		bytes, err := parseSpillLimit(envValue(container, envSpillLimit))
		if err != nil {
			return nil
		}
		sumBytes += int64(bytes)
	}
	if sumBytes == 0 {
		return nil
	}
	return resource.NewQuantity((sumBytes+sumBytes/4)/mebibyte*mebibyte+64*mebibyte, resource.BinarySI)
}
