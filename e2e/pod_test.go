//go:build e2e

package e2e

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oakum.io/oakum/injector/contract"
)

const (
	memoryLimit   = 128 * mebibyte
	servicePort   = 8080
	containerName = "app"
)

// servicePod runs one of the leaking images under restricted Pod Security, and knows nothing of oakum.
func servicePod(name, image string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(1)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				RunAsUser:      new(int64(12345)),
				RunAsGroup:     new(int64(12345)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name:            containerName,
				Image:           *workloadPrefix + "/" + image + ":latest",
				ImagePullPolicy: corev1.PullIfNotPresent,
				Resources: corev1.ResourceRequirements{
					Limits: corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(memoryLimit, resource.BinarySI)},
				},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					ReadOnlyRootFilesystem:   new(true),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

func limitedTo(pod *corev1.Pod, bytes int) *corev1.Pod {
	pod.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = *resource.NewQuantity(int64(bytes), resource.BinarySI)
	return pod
}

func labelled(pod *corev1.Pod) *corev1.Pod {
	pod.Labels[contract.LabelInject] = "true"
	return pod
}

func annotated(pod *corev1.Pod, key, value string) *corev1.Pod {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	return pod
}

// spillTo puts the pod's spill directory on a disk that the provider offers under a storage class.
func (ns *namespace) spillTo(pod *corev1.Pod, storageClass string) *corev1.Pod {
	t := ns.t
	t.Helper()
	volumes, err := cluster.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	found := slices.IndexFunc(volumes.Items, func(volume corev1.PersistentVolume) bool {
		return volume.Spec.StorageClassName == storageClass
	})
	if found < 0 {
		t.Skipf("the cluster has no PersistentVolume of class %s; the guest provider has one", storageClass)
	}
	volume := volumes.Items[found]
	if volume.Status.Phase == corev1.VolumeReleased {
		// An earlier run's claim is gone, and a retained volume is not offered again by itself.
		_, err = cluster.CoreV1().PersistentVolumes().Patch(t.Context(), volume.Name, types.MergePatchType,
			[]byte(`{"spec": {"claimRef": null}}`), metav1.PatchOptions{})
		must(t, err)
	}
	_, err = cluster.CoreV1().PersistentVolumeClaims(ns.name).Create(t.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &storageClass,
			AccessModes:      volume.Spec.AccessModes,
			Resources:        corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
		},
	}, metav1.CreateOptions{})
	must(t, err)

	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "disk", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "disk"},
	}})
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "disk", MountPath: "/disk"})
	container.Env = append(container.Env, corev1.EnvVar{Name: "OAKUM_SPILL_DIR", Value: "/disk"})
	return pod
}
