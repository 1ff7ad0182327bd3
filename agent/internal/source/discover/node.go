package discover

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"oakum.io/oakum/injector/contract"
)

const maxReasonBytes = 64

// Node follows the pods of one node through the API server.
type Node struct {
	client         cache.Getter
	name           string
	kubeletPodsDir string
	store          cache.Store
}

// NewNode returns a source of the named node's pods.
func NewNode(client cache.Getter, name, kubeletPodsDir string) *Node {
	return &Node{client: client, name: name, kubeletPodsDir: kubeletPodsDir}
}

// A knownPod stands in for a whole pod in the informer's store.
type knownPod struct {
	metav1.ObjectMeta
	pod *Pod // nil if the agent has nothing to say about it
}

// Start returns once the pods are known, and follows them until ctx ends.
func (n *Node) Start(ctx context.Context, events Events) error {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: events.listWatch(n.client, "pods", metav1.NamespaceAll, fields.OneTermEqualSelector("spec.nodeName", n.name)),
		ObjectType:    &corev1.Pod{},
		Handler:       events.handler(),
		Transform: func(object any) (any, error) {
			if pod, whole := object.(*corev1.Pod); whole {
				key := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}
				if hasFinished(pod) && events.Finished != nil {
					if last := describeInAnyPhase(pod, n.kubeletPodsDir); last != nil {
						events.Finished(last)
					}
				}
				return &knownPod{key, describe(pod, n.kubeletPodsDir)}, nil
			}
			return object, nil
		},
	})
	n.store = store
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return ctx.Err()
}

// Pods returns the pods as last heard of. Call it only after Start.
func (n *Node) Pods() []*Pod {
	var pods []*Pod
	for _, object := range n.store.List() {
		if known, ok := object.(*knownPod); ok && known.pod != nil {
			pods = append(pods, known.pod)
		}
	}
	return pods
}

func withoutScheme(containerID string) string {
	_, id, _ := strings.Cut(containerID, "://")
	return id
}

func hasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func describe(pod *corev1.Pod, kubeletPodsDir string) *Pod {
	if hasFinished(pod) {
		return nil
	}
	return describeInAnyPhase(pod, kubeletPodsDir)
}

func describeInAnyPhase(pod *corev1.Pod, kubeletPodsDir string) *Pod {
	containers := containersOf(pod)
	if len(containers) == 0 || hasSidecarAgent(pod) {
		return nil
	}
	var owner Workload
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		owner = Workload{controller.Kind, controller.Name}
	}
	described := &Pod{
		UID: string(pod.UID), Namespace: pod.Namespace, Name: pod.Name, Created: pod.CreationTimestamp.Time,
		CgroupUID:  cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID)),
		Workload:   workloadOf(pod.Name, owner, pod.Labels, pod.CreationTimestamp.Time),
		KillSwitch: readSwitch(pod.Annotations, contract.AnnotationKillSwitch),
		Containers: containers, Deleting: pod.DeletionTimestamp != nil,
	}
	// The API server makes the UID, so no part of this path is the pod's choice.
	if slices.ContainsFunc(pod.Spec.Volumes, isStatsVolume) {
		described.StatsVolume = filepath.Join(kubeletPodsDir, described.UID, "volumes", "kubernetes.io~empty-dir", contract.VolumeStats)
	}
	return described
}

func memoryLimit(resources *corev1.ResourceRequirements) uint64 {
	if resources == nil {
		return 0
	}
	return uint64(max(0, resources.Limits.Memory().Value()))
}

func isStatsVolume(volume corev1.Volume) bool {
	return volume.Name == contract.VolumeStats && volume.EmptyDir != nil
}

// Two agents would report a pod twice, and could disagree about its kill switch.
func hasSidecarAgent(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == contract.SidecarContainer })
}

// containersOf takes names from the spec, because anyone who can edit the pod can edit the record.
func containersOf(pod *corev1.Pod) []Container {
	record := contract.ReadRecord(pod.Annotations)
	injected := map[string]bool{}
	for _, name := range record.Injected {
		injected[name] = true
	}
	states := map[string]corev1.ContainerStatus{}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		states[status.Name] = status
	}
	var containers []Container
	for i, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		status := states[spec.Name]
		initialised := i < len(pod.Spec.InitContainers) && spec.RestartPolicy == nil && status.State.Terminated != nil &&
			status.State.Terminated.ExitCode == 0
		if initialised {
			continue
		}
		container := Container{Name: spec.Name, Init: i < len(pod.Spec.InitContainers), Life: NotRunning}
		if !injected[spec.Name] {
			container.Skipped, container.Unrecorded = record.Skipped[spec.Name], record.Skipped[spec.Name] == ""
		}
		// After a resize in place, the status has the limit that is in force. Without one, the pod's applies.
		container.LimitBytes = cmp.Or(memoryLimit(cmp.Or(status.Resources, &spec.Resources)), memoryLimit(pod.Spec.Resources))
		if status.State.Running != nil {
			container.Life, container.ID, container.Started = Running, withoutScheme(status.ContainerID), status.State.Running.StartedAt.Time
		}
		if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil {
			container.Ended = &Termination{
				ID: withoutScheme(ended.ContainerID), Reason: clip(ended.Reason, maxReasonBytes), ExitCode: ended.ExitCode,
				Started: ended.StartedAt.Time, Finished: ended.FinishedAt.Time,
				First: status.RestartCount == 0 || status.RestartCount == 1 && status.State.Running != nil,
			}
		}
		containers = append(containers, container)
	}
	return containers
}
