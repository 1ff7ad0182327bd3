package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/source/discover"
)

const namespaceTimeout = 10 * time.Second

// dropFormer discards the reports of earlier namespaces of this name, and returns the present one, which
// is empty if there is none. It remembers no answer, since a team may read as soon as it has its namespace.
func (s *services) dropFormer(ctx context.Context, name string) (*corev1.Namespace, error) {
	present := &corev1.Namespace{}
	if s.Cluster == nil {
		return present, nil
	}
	switch err := s.Cluster.Get().Resource("namespaces").Name(name).Timeout(namespaceTimeout).Do(ctx).Into(present); {
	case err == nil:
		s.store.DropFormer(name, string(present.UID), present.CreationTimestamp.Time)
	case !apierrors.IsNotFound(err):
		return present, fmt.Errorf("the agent cannot tell whose its reports of the namespace %s are: %w", name, err)
	}
	return present, nil
}

// originOf is false for a pod whose namespace has already been replaced.
func (s *services) originOf(ctx context.Context, pod *discover.Pod) (history.Origin, bool) {
	present, _ := s.dropFormer(ctx, pod.Namespace) // Without its UID, the pod's age tells.
	return history.Origin{NamespaceUID: string(present.UID), PodCreated: pod.Created}, !present.CreationTimestamp.After(pod.Created)
}

func (s source) record(ctx context.Context, key agentv1.Key) (history.Record, error) {
	if _, err := s.dropFormer(ctx, key.Namespace); err != nil {
		return history.Record{}, err
	}
	return s.store.Record(key)
}

func (s source) WithoutFormer(ctx context.Context, summaries []*agentv1.Container) (own []*agentv1.Container, err error) {
	failures := map[string]error{}
	for _, summary := range summaries {
		if _, asked := failures[summary.Namespace]; summary.Ended != nil && !asked {
			_, failures[summary.Namespace] = s.dropFormer(ctx, summary.Namespace)
			err = errors.Join(err, failures[summary.Namespace])
		}
		if kept, _ := s.store.Summary(summary.Key()); summary.Ended == nil || failures[summary.Namespace] == nil && kept.GetPodUid() == summary.PodUid {
			own = append(own, summary)
		}
	}
	return own, err
}
