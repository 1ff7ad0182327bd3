package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The first releases that mount an image as a volume.
var imageVolumeRuntimes = map[string]release{"containerd": {2, 1}, "cri-o": {1, 31}}

func judgeNodes(nodes []corev1.Node) verdict {
	troubled := map[verdict][]string{}
	platforms := map[string]bool{}
	linux := 0
	for _, node := range nodes {
		info := node.Status.NodeInfo
		if info.OperatingSystem == string(corev1.Windows) {
			continue
		}
		linux++
		platforms["Linux "+info.KernelVersion+" on "+info.Architecture] = true
		for _, found := range []verdict{judgeKernel(info.KernelVersion), judgeArchitecture(info.Architecture)} {
			if found.status != OK {
				troubled[found] = append(troubled[found], node.Name)
			}
		}
	}
	if linux == 0 {
		return Failed.because("the cluster has no Linux node")
	}
	if len(troubled) == 0 {
		return OK.because("all %d Linux nodes will do: %s", linux, some(slices.Collect(maps.Keys(platforms))))
	}
	var worst int
	var problems []string
	for found, names := range troubled {
		worst = max(worst, slices.Index(bestToWorst, found.status))
		problems = append(problems, found.message+" ("+some(names)+")")
	}
	slices.Sort(problems)
	return bestToWorst[worst].because("%s", strings.Join(problems, "; "))
}

func mountsImages(runtimeVersion string) bool {
	name, version, _ := strings.Cut(runtimeVersion, "://")
	first, known := imageVolumeRuntimes[name]
	r, ok := parseRelease(strings.TrimPrefix(version, "v"))
	return known && ok && !r.before(first)
}

func (c Cluster) checkImageVolumes(ctx context.Context, namespace string, nodes []corev1.Node, admitted *corev1.Pod) verdict {
	var unable []string
	for _, node := range nodes {
		if info := node.Status.NodeInfo; info.OperatingSystem != string(corev1.Windows) && !mountsImages(info.ContainerRuntimeVersion) {
			unable = append(unable, node.Name)
		}
	}
	switch inUse := hasImageVolume(admitted); {
	case inUse && len(unable) > 0:
		return Failed.because("the injector uses an image volume, which the container runtime of %s is not known to mount; set injector.delivery=init-container", some(unable))
	case inUse:
		return OK.because("the injector delivers the library as an image volume")
	case len(unable) > 0:
		return OK.because("not available in the container runtime of %s, and not needed: an init container delivers the library", some(unable))
	}
	pod := samplePod("false")
	pod.Spec.Volumes = []corev1.Volume{{Name: "image", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: sampleImage}}}}
	if tried, _, err := c.dryRun(ctx, namespace, pod); err != nil || !hasImageVolume(tried) {
		return OK.because("not admitted by the API server, and not needed: an init container delivers the library")
	}
	return OK.because("the API server and the container runtimes have them, so injector.delivery=image-volume is an option")
}

func hasImageVolume(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Image != nil })
}
