package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/injector/contract"
)

const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// Target is a container as a user names it.
type Target struct {
	Namespace, Pod string
	Container      string // may be empty
	Previous       bool
	Node           string // if set, the only one to ask for a dead container
}

// Find locates a target. If it returns a container, unanswered says which nodes might have known better.
func (c *Cluster) Find(ctx context.Context, target Target) (found Container, unanswered []error, err error) {
	pod, err := c.Pod(ctx, target.Namespace, target.Pod)
	switch {
	case err != nil:
		return Container{}, nil, err
	case target.Previous, pod != nil && (pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded):
		return c.findDead(ctx, target, pod)
	case pod == nil:
		return Container{}, nil, fmt.Errorf("there is no pod %s in the namespace %s; for one that was deleted, add --previous", target.Pod, target.Namespace)
	case pod.Spec.NodeName == "":
		return Container{}, nil, fmt.Errorf("pod %s is on no node yet", pod.Name)
	}
	name, err := chooseContainer(pod, target.Container)
	if err != nil {
		return Container{}, nil, err
	}
	agents, err := c.agents(ctx, pod.Spec.NodeName)
	if err != nil {
		return Container{}, nil, err
	}
	key := agentv1.Key{Namespace: pod.Namespace, Pod: pod.Name, Container: name}
	return Container{Key: key, Agent: agents[0], LastDeath: lastDeath(pod, name)}, nil, nil
}

func lastDeath(pod *corev1.Pod, container string) string {
	for _, status := range pod.Status.ContainerStatuses {
		if death := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); status.Name == container && death != nil {
			return death.Reason
		}
	}
	return ""
}

// chooseContainer defaults as kubectl does, but prefers a container that has the allocator.
func chooseContainer(pod *corev1.Pod, asked string) (string, error) {
	var names []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		names = append(names, container.Name)
	}
	if asked != "" {
		if !slices.Contains(names, asked) {
			return "", fmt.Errorf("pod %s has no container %q, only %s", pod.Name, asked, strings.Join(names, ", "))
		}
		return asked, nil
	}
	if injected := contract.SplitList(pod.Annotations[contract.AnnotationInjected]); len(injected) > 0 {
		names = injected
	}
	if preferred := pod.Annotations[defaultContainerAnnotation]; slices.Contains(names, preferred) {
		return preferred, nil
	}
	return names[0], nil
}

// findDead asks the pod's node first. A pod that is gone, or that came back under the same name as a
// StatefulSet's do, may have died on any node.
func (c *Cluster) findDead(ctx context.Context, target Target, pod *corev1.Pod) (Container, []error, error) {
	nodes := []string{target.Node}
	if target.Node == "" && pod != nil && pod.Spec.NodeName != "" {
		nodes = []string{pod.Spec.NodeName, ""}
	}
	var unanswered []error
	for _, node := range nodes {
		agents, err := c.agents(ctx, node)
		if err != nil {
			unanswered = []error{err}
			continue
		}
		var dead []listed
		dead, unanswered = listAll(ctx, agents, target.Namespace, target.Pod)
		dead = slices.DeleteFunc(dead, func(s listed) bool {
			return s.summary.Ended == nil || s.summary.Container != cmp.Or(target.Container, s.summary.Container)
		})
		if len(dead) == 0 {
			if len(unanswered) == len(agents) && isRefusal(unanswered[0]) {
				return Container{}, nil, unanswered[0]
			}
			continue
		}
		last := worstDeath(dead)
		if pod == nil || last.summary.PodUid == string(pod.UID) || node == nodes[len(nodes)-1] {
			return Container{Key: last.summary.Key(), Agent: last.agent, Ended: last.summary.Ended}, unanswered, nil
		}
	}
	if len(unanswered) > 0 {
		return Container{}, nil, fmt.Errorf("found no dead container of pod %s, but not every node answered: %w", target.Pod, errors.Join(unanswered...))
	}
	return Container{}, nil, fmt.Errorf("no agent has a report of a dead container of pod %s in the namespace %s", target.Pod, target.Namespace)
}

// worstDeath picks the container that was OOM-killed or else leaked most, and then the last death of that name.
func worstDeath(dead []listed) listed {
	byTime := func(a, b listed) int { return a.summary.Ended.At.AsTime().Compare(b.summary.Ended.At.AsTime()) }
	name := slices.MaxFunc(dead, func(a, b listed) int {
		if a.summary.WasOOMKilled() != b.summary.WasOOMKilled() {
			return agentv1.WorstFirst(b.summary, a.summary)
		}
		return cmp.Or(cmp.Compare(a.summary.Leaks.GetLiveBytes(), b.summary.Leaks.GetLiveBytes()), byTime(a, b))
	}).summary.Container
	return slices.MaxFunc(slices.DeleteFunc(dead, func(s listed) bool { return s.summary.Container != name }), byTime)
}
