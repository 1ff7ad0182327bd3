package mutate

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oakum.io/oakum/injector/contract"
)

const (
	// The image keeps the files for pods at the path where pods see them.
	initProgram  = contract.LibMount + "/oakum-init"
	installMount = "/oakum/install"
	imageUser    = 65532
)

// deliverLibrary fills the library volume. The init container is made to be admitted wherever model is.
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
	// Another runtime than the node's default may not mount images.
	if in.config.Delivery == DeliveryImageVolume && in.pod.Spec.RuntimeClassName == nil {
		in.addVolume(contract.VolumeLib, corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: in.config.Image, PullPolicy: pullPolicy}})
		return
	}
	// The kubelet's own directory may be noexec. The files take under a MiB.
	in.addVolume(contract.VolumeLib, memoryVolume())
	in.addInitContainer(corev1.Container{
		Name:            contract.InstallContainer,
		Image:           in.config.Image,
		ImagePullPolicy: pullPolicy,
		Command:         []string{initProgram, "install", contract.LibMount, installMount},
		Resources:       in.initResources(model),
		SecurityContext: in.ownImageSecurity(model),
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

// ImageVolumeTrial is a pod that succeeds only if it can read and run the files of an image volume.
func ImageVolumeTrial(config Config) *corev1.Pod {
	const trialMount = "/trial"
	config.Delivery = DeliveryImageVolume
	in := injection{config: config, pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "oakum-trial-"},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false),
			Tolerations:     []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			SecurityContext: &corev1.PodSecurityContext{SeccompProfile: runtimeDefault()},
		},
	}}
	container := corev1.Container{
		Name: "trial", Image: config.Image, ImagePullPolicy: corev1.PullPolicy(config.PullPolicy),
		Command: []string{trialMount + "/oakum-init", "install", trialMount, installMount},
	}
	in.deliverLibrary(&container)
	in.addVolume("copy", diskVolume())
	library := in.libraryMount()
	library.MountPath = trialMount // the image has the same files at the usual place
	container.VolumeMounts = []corev1.VolumeMount{library, {Name: "copy", MountPath: installMount}}
	container.SecurityContext = in.ownImageSecurity(&container)
	in.pod.Spec.Containers = []corev1.Container{container}
	return in.pod
}

func runtimeDefault() *corev1.SeccompProfile {
	return &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
}

// unprivileged is admitted wherever model is. It has model's identity, which policies often prescribe,
// and none of its privileges.
func (in *injection) unprivileged(model *corev1.Container) *corev1.SecurityContext {
	own := cmp.Or(model.SecurityContext.DeepCopy(), &corev1.SecurityContext{})
	security := &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		RunAsUser:                own.RunAsUser, RunAsGroup: own.RunAsGroup, RunAsNonRoot: own.RunAsNonRoot,
		SELinuxOptions: own.SELinuxOptions,
	}
	// OpenShift's anyuid refuses any profile, so we name one only if the pod does. A profile that was
	// written for the pod's program could stop ours.
	pod := cmp.Or(in.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	if own.SeccompProfile != nil || pod.SeccompProfile != nil && pod.SeccompProfile.Type == corev1.SeccompProfileTypeLocalhost {
		security.SeccompProfile = runtimeDefault()
	}
	if in.podHasOwnAppArmorProfile() {
		security.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
	}
	return security
}

// ownImageSecurity names a user only if it must, since some platforms assign one.
func (in *injection) ownImageSecurity(model *corev1.Container) *corev1.SecurityContext {
	security := in.unprivileged(model)
	security.RunAsNonRoot = new(true)
	user := security.RunAsUser
	if pod := in.pod.Spec.SecurityContext; user == nil && pod != nil {
		user = pod.RunAsUser
	}
	if user != nil && *user == 0 {
		security.RunAsUser = new(int64(imageUser))
	}
	return security
}
