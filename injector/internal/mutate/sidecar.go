package mutate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oakum.io/oakum/injector/contract"
)

const (
	podInfoVolume   = "oakum-pod-info"
	podInfoMount    = "/oakum/pod"
	sidecarPort     = 9791
	sidecarPortName = "oakum-metrics"
)

// addSidecar adds the agent as a native sidecar. It has no probes, which would hold the pod back.
func (in *injection) addSidecar(model *corev1.Container) {
	if in.findVolume(podInfoVolume) != nil {
		return
	}
	if in.sidecarPortTaken() {
		in.warn("no agent sidecar, so no metrics or kill switch: the pod uses the host's network or port %d", sidecarPort)
		return
	}

	var files []corev1.DownwardAPIVolumeFile
	for _, field := range []string{"name", "namespace", "labels", "annotations"} {
		files = append(files, corev1.DownwardAPIVolumeFile{Path: field, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata." + field}})
	}
	in.addVolume(podInfoVolume, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: files}})

	arguments := []string{"agent", "--sidecar", "--stats-dir=" + contract.StatsMount, "--pod-info-dir=" + podInfoMount}
	if owner := metav1.GetControllerOf(in.pod); owner != nil {
		arguments = append(arguments, "--owner="+owner.Kind+"/"+owner.Name)
	}
	if in.config.KillSwitchConfigMap != "" {
		arguments = append(arguments, "--kill-switch-configmap="+in.config.KillSwitchConfigMap)
	}
	in.addInitContainer(corev1.Container{
		Name:            contract.SidecarContainer,
		Image:           in.config.Image,
		ImagePullPolicy: corev1.PullPolicy(in.config.PullPolicy),
		Args:            arguments,
		RestartPolicy:   ptr.To(corev1.ContainerRestartPolicyAlways),
		Ports:           []corev1.ContainerPort{{Name: sidecarPortName, ContainerPort: sidecarPort}},
		Resources:       in.sidecarResources(model),
		SecurityContext: in.ownImageSecurity(model),
		VolumeMounts: []corev1.VolumeMount{
			{Name: contract.VolumeStats, MountPath: contract.StatsMount},
			{Name: podInfoVolume, MountPath: podInfoMount, ReadOnly: true},
		},
	})
}

func (in *injection) sidecarPortTaken() bool {
	spec := &in.pod.Spec
	return spec.HostNetwork || slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool {
			return port.ContainerPort == sidecarPort || port.Name == sidecarPortName
		})
	})
}

func (in *injection) sidecarResources(model *corev1.Container) corev1.ResourceRequirements {
	if in.pod.Spec.Resources != nil {
		return corev1.ResourceRequirements{} // it shares the pod's own budget
	}
	return in.resourcesLike(model, sidecarNeed)
}
