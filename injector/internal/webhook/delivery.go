package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"oakum.io/oakum/injector/internal/mutate"
)

const (
	lookAtNodesEvery = time.Minute
	nodesAtOnce      = 100
	trialPatience    = 3 * time.Minute
	// A trial also fails for passing reasons, such as a full node.
	retryTrialAfter = time.Hour
)

// From here on image volumes are on by default, so a node that joins later is likely to have them.
var oldestKubelet = version.MajorMinor(1, 35)

// A nodeKind is what decides whether a node mounts image volumes.
type nodeKind struct{ kubelet, runtime, system string }

// imageVolumeTrials finds out whether every node can run the library from an image volume. No version
// tells: some runtimes that claim the feature mount it noexec, or empty. So each kind of node runs a pod.
type imageVolumeTrials struct {
	api     typedcorev1.CoreV1Interface
	options Options
	config  mutate.Config

	allPass  atomic.Bool
	passed   map[nodeKind]bool
	failedAt map[nodeKind]time.Time
}

func (t *imageVolumeTrials) run(ctx context.Context) {
	t.passed, t.failedAt = map[nodeKind]bool{}, map[nodeKind]time.Time{}
	said := "nothing"
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := t.tryEachKind(ctx)
		if t.allPass.Store(err == nil); fmt.Sprint(err) != said && ctx.Err() == nil {
			said = fmt.Sprint(err)
			slog.Info("chose how the library is delivered", "image_volumes", err == nil, "cause", err)
		}
	}, lookAtNodesEvery)
}

func (t *imageVolumeTrials) tryEachKind(ctx context.Context) error {
	kinds, err := t.nodeOfEachKind(ctx)
	for kind, node := range kinds {
		if t.passed[kind] {
			continue
		}
		t.allPass.Store(false)
		if time.Since(t.failedAt[kind]) < retryTrialAfter {
			return fmt.Errorf("a trial on a node like %s has failed", node)
		}
		if err := t.try(ctx, node); err != nil {
			t.failedAt[kind] = time.Now()
			return fmt.Errorf("the trial on %s: %w", node, err)
		}
		t.passed[kind] = true
	}
	return err
}

func (t *imageVolumeTrials) nodeOfEachKind(ctx context.Context) (map[nodeKind]string, error) {
	kinds := map[nodeKind]string{}
	for options := (metav1.ListOptions{Limit: nodesAtOnce, LabelSelector: corev1.LabelOSStable + "!=windows"}); ; {
		nodes, err := t.api.Nodes().List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, node := range nodes.Items {
			info := node.Status.NodeInfo
			if kubelet, err := version.ParseGeneric(info.KubeletVersion); err != nil || kubelet.LessThan(oldestKubelet) {
				return nil, fmt.Errorf("the kubelet of %s is older than %s", node.Name, oldestKubelet)
			}
			kinds[nodeKind{info.KubeletVersion, info.ContainerRuntimeVersion, info.OSImage}] = node.Name
		}
		if options.Continue = nodes.Continue; options.Continue == "" {
			break
		}
	}
	if len(kinds) == 0 {
		return nil, errors.New("there is no Linux node")
	}
	return kinds, nil
}

func (t *imageVolumeTrials) try(ctx context.Context, node string) error {
	// With an owner, the pod goes with the release even if we do not live to delete it.
	owner, err := t.api.Services(t.options.Namespace).Get(ctx, t.options.Service, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pod := mutate.ImageVolumeTrial(t.config)
	pod.Spec.NodeName = node
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: owner.Name, UID: owner.UID}}
	pods := t.api.Pods(t.options.Namespace)
	if pod, err = pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	defer func() { _ = pods.Delete(context.WithoutCancel(ctx), pod.Name, metav1.DeleteOptions{}) }()
	return wait.PollUntilContextTimeout(ctx, time.Second, trialPatience, false, func(ctx context.Context) (bool, error) {
		now, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err == nil && now.Status.Phase == corev1.PodFailed {
			err = errors.New("the pod failed")
		}
		return err == nil && now.Status.Phase == corev1.PodSucceeded, err
	})
}
