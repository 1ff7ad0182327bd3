package webhook

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// checkImageVolumes asks the API server, by a dry run. One that lacks the feature drops the volume's
// source and then rejects the pod, which no failure policy would prevent.
func checkImageVolumes(ctx context.Context, api client.Writer, namespace, image string) error {
	template := &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "oakum-probe-"},
		Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Name: "probe", Image: image,
				VolumeMounts: []corev1.VolumeMount{{Name: "image", MountPath: "/image", SubPath: "oakum"}},
			}},
			Volumes: []corev1.Volume{{Name: "image", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: image}}}},
		}},
	}
	if err := api.Create(ctx, template, client.DryRunAll); err != nil {
		return err
	}
	if volumes := template.Template.Spec.Volumes; len(volumes) == 0 || volumes[0].Image == nil {
		return errors.New("the API server dropped the image volume")
	}
	return nil
}
