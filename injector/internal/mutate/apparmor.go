package mutate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// hasOwnAppArmorProfile reports whether the container runs under a profile that was written for it.
// Admission cannot read such a profile. The annotation is how Kubernetes 1.29 names one.
func (in *injection) hasOwnAppArmorProfile(container *corev1.Container) bool {
	if own := container.SecurityContext; own != nil && own.AppArmorProfile != nil {
		return own.AppArmorProfile.Type == corev1.AppArmorProfileTypeLocalhost
	}
	if name, found := in.pod.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+container.Name]; found {
		return strings.HasPrefix(name, corev1.DeprecatedAppArmorBetaProfileNamePrefix)
	}
	return in.podHasOwnAppArmorProfile()
}

func (in *injection) podHasOwnAppArmorProfile() bool {
	pod := in.pod.Spec.SecurityContext
	return pod != nil && pod.AppArmorProfile != nil && pod.AppArmorProfile.Type == corev1.AppArmorProfileTypeLocalhost
}
