package mutate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"oakum.io/oakum/injector/contract"
)

const (
	// The image keeps the files for pods at the path where pods see them.
	initProgram  = contract.LibMount + "/oakum-init"
	installMount = "/oakum/install"
	imageUser    = 65532
)

// deliverLibrary fills the library volume. model lends its resources to the init container.
func (in *injection) deliverLibrary(model *corev1.Container) {
	if in.findVolume(contract.VolumeLib) != nil {
		return
	}
	for _, name := range in.config.PullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(in.pod.Spec.ImagePullSecrets, secret) {
			in.pod.Spec.ImagePullSecrets = append(in.pod.Spec.ImagePullSecrets, secret)
		}
	}
	pullPolicy := corev1.PullPolicy(in.config.PullPolicy)
	if in.config.Delivery == DeliveryImageVolume {
		in.addVolume(contract.VolumeLib, corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: in.config.Image, PullPolicy: pullPolicy}})
		return
	}
	in.addVolume(contract.VolumeLib, diskVolume())
	in.addInitContainer(corev1.Container{
		Name:            contract.InstallContainer,
		Image:           in.config.Image,
		ImagePullPolicy: pullPolicy,
		Command:         []string{initProgram, "install", installMount},
		Resources:       borrowResources(model),
		SecurityContext: in.ownImageSecurity(),
		VolumeMounts:    []corev1.VolumeMount{{Name: contract.VolumeLib, MountPath: installMount}},
	})
}

func (in *injection) libraryMount() corev1.VolumeMount {
	mount := corev1.VolumeMount{Name: contract.VolumeLib, MountPath: contract.LibMount, ReadOnly: true}
	if in.findVolume(contract.VolumeLib).Image != nil {
		mount.SubPath = strings.TrimPrefix(contract.LibMount, "/")
	}
	return mount
}

// borrowResources sizes an init container like one of the pod's own. A pod is charged the larger of
// its init containers and the sum of the others, so its QoS class, its use of quota and its fit in a
// LimitRange all stay as they were.
func borrowResources(model *corev1.Container) corev1.ResourceRequirements {
	borrow := func(from corev1.ResourceList) corev1.ResourceList {
		var list corev1.ResourceList
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
			if quantity, found := from[name]; found {
				if list == nil {
					list = corev1.ResourceList{}
				}
				list[name] = quantity
			}
		}
		return list
	}
	return corev1.ResourceRequirements{Requests: borrow(model.Resources.Requests), Limits: borrow(model.Resources.Limits)}
}

// unprivileged meets restricted Pod Security in all but the choice of user.
func (in *injection) unprivileged() *corev1.SecurityContext {
	security := &corev1.SecurityContext{
		AllowPrivilegeEscalation: ptr.To(false),
		ReadOnlyRootFilesystem:   ptr.To(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if pod := in.pod.Spec.SecurityContext; pod == nil || pod.SeccompProfile == nil {
		security.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	return security
}

// ownImageSecurity names a user only if it must, since some platforms assign one.
func (in *injection) ownImageSecurity() *corev1.SecurityContext {
	security := in.unprivileged()
	security.RunAsNonRoot = ptr.To(true)
	if pod := in.pod.Spec.SecurityContext; pod != nil && pod.RunAsUser != nil && *pod.RunAsUser == 0 {
		security.RunAsUser = ptr.To[int64](imageUser)
	}
	return security
}
