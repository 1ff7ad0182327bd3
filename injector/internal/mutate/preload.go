package mutate

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"oakum.io/oakum/injector/contract"
)

const (
	envPreload    = "LD_PRELOAD"
	envPodPreload = "OAKUM_POD_LD_PRELOAD"
)

// preload adds the library to LD_PRELOAD. It goes last, so the user's libraries keep their
// precedence, and an allocator among them makes ours stand aside.
func (in *injection) preload(container *corev1.Container) {
	entry := findEnv(container, envPreload)
	switch {
	case entry == nil:
		defaultEnv(container, envPreload, in.inspect(container, nil))
	case entry.ValueFrom == nil:
		if strings.Contains(entry.Value, contract.LibraryPath) || strings.Contains(entry.Value, preloadLink(container)) {
			return
		}
		if contract.Trim(entry.Value) == "" {
			entry.Value = contract.LibraryPath
		} else {
			entry.Value += ":" + contract.LibraryPath
		}
	case isOptional(entry.ValueFrom):
		// If the key is absent, a reference would stay unexpanded and hide the image's value.
		*entry = corev1.EnvVar{Name: envPreload, Value: in.inspect(container, entry)}
	default:
		entry.Name = envPodPreload
		container.Env = append(container.Env, corev1.EnvVar{Name: envPreload, Value: "$(" + envPodPreload + "):" + contract.LibraryPath})
	}
}

func isOptional(source *corev1.EnvVarSource) bool {
	return source.ConfigMapKeyRef != nil && ptr.Deref(source.ConfigMapKeyRef.Optional, false) ||
		source.SecretKeyRef != nil && ptr.Deref(source.SecretKeyRef.Optional, false)
}

func preloadLink(container *corev1.Container) string {
	return path.Join(contract.PreloadMount, container.Name, contract.LibraryName)
}

// inspect handles an LD_PRELOAD that admission cannot see, from the image or envFrom, and that ours
// would override. An init container with the same image and sources does see it, and makes the link
// whose path is returned; injector/init has the rest.
func (in *injection) inspect(container *corev1.Container, optional *corev1.EnvVar) string {
	in.addVolume(contract.VolumePreload, diskVolume())
	addMount(container, corev1.VolumeMount{Name: contract.VolumePreload, MountPath: contract.PreloadMount, ReadOnly: true})

	inspector, link := in.inspectorOf(container), preloadLink(container)
	if slices.Contains(inspector.Args, link) {
		return link
	}
	// Containers share an inspector, so a prefix keeps the variables of each apart.
	prefix := fmt.Sprintf("CONTAINER_%d_", len(inspector.Args))
	inspector.Args = append(inspector.Args, link)
	for _, source := range container.EnvFrom {
		if strings.HasPrefix(envPreload, source.Prefix) {
			source.Prefix = prefix + source.Prefix
			inspector.EnvFrom = append(inspector.EnvFrom, source)
		}
	}
	if optional != nil {
		inspector.Env = append(inspector.Env, corev1.EnvVar{Name: prefix + envPreload, ValueFrom: optional.ValueFrom})
	}
	if container.ImagePullPolicy == corev1.PullAlways {
		inspector.ImagePullPolicy = corev1.PullAlways
	}
	return link
}

// inspectorOf returns the one inspector of the container's image, which is named after its first container.
func (in *injection) inspectorOf(container *corev1.Container) *corev1.Container {
	spec, name := &in.pod.Spec, inspectName(container.Name)
	for i := range spec.InitContainers {
		// By name too, since another webhook may have changed an image since the last pass.
		if known := &spec.InitContainers[i]; known.Name == name ||
			strings.HasPrefix(known.Name, contract.InspectContainerPrefix) && known.Image == container.Image {
			return known
		}
	}
	spec.InitContainers = append(spec.InitContainers, corev1.Container{
		Name:            name,
		Image:           container.Image,
		ImagePullPolicy: container.ImagePullPolicy,
		Command:         []string{initProgram, "inspect", contract.LibMount},
		WorkingDir:      "/",
		Resources:       in.initResources(container),
		SecurityContext: in.unprivileged(container),
		VolumeMounts:    []corev1.VolumeMount{in.libraryMount(), {Name: contract.VolumePreload, MountPath: contract.PreloadMount}},
	})
	return &spec.InitContainers[len(spec.InitContainers)-1]
}

func inspectName(container string) string {
	name := contract.InspectContainerPrefix + container
	if len(name) <= validation.DNS1123LabelMaxLength {
		return name
	}
	sum := sha256.Sum256([]byte(container))
	return fmt.Sprintf("%s-%x", name[:validation.DNS1123LabelMaxLength-9], sum[:4])
}
