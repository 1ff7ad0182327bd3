package events

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"oakum.io/oakum/agent/internal/export/notice"
)

const (
	component      = "oakum-agent"
	requestTimeout = 10 * time.Second
	// With the hash after it, this stays within the 253 bytes of an object's name.
	maxPodNameBytes = 230
)

// write brings the subject's Event up to date, or makes it if the API server has none.
func write(ctx context.Context, client rest.Interface, t task, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	event := newEvent(t, now)
	change := map[string]any{"message": event.Message, "lastTimestamp": event.LastTimestamp}
	if t.count > 0 {
		change["count"] = t.count + 1
	}
	patch, err := json.Marshal(change)
	if err != nil {
		return err
	}
	var stored corev1.Event
	err = client.Patch(types.MergePatchType).Namespace(event.Namespace).Resource("events").Name(event.Name).Body(patch).Do(ctx).Into(&stored)
	if apierrors.IsNotFound(err) {
		err = client.Post().Namespace(event.Namespace).Resource("events").Body(event).Do(ctx).Into(&stored)
	}
	if err == nil {
		t.count = stored.Count
	}
	return err
}

func newEvent(t task, now time.Time) *corev1.Event {
	container := t.summary
	leak := notice.Leak{
		Container: container, Site: container.Leaks.WorstSite, OtherSites: int(container.Leaks.Sites) - 1,
		LiveBytes: container.Leaks.LiveBytes, GrowthBytesPerSecond: container.Leaks.GrowthBytesPerSecond,
	}
	message := leak.Found()
	if container.Ended != nil {
		message = leak.Ended()
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: container.Namespace, Name: t.eventName(container.Pod)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: container.Namespace, Name: container.Pod, UID: types.UID(container.PodUid),
		},
		Type: corev1.EventTypeWarning, Reason: t.reason, Message: message,
		Count: 1, FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now),
		Source:              corev1.EventSource{Component: component, Host: container.Node},
		ReportingController: component,
	}
}

// eventName depends on the subject alone, so a restarted agent finds its Events again.
func (s subject) eventName(pod string) string {
	hash := sha256.Sum256([]byte(s.podUID + "/" + s.container + "/" + s.reason))
	return fmt.Sprintf("%s.%x", strings.TrimRight(pod[:min(len(pod), maxPodNameBytes)], ".-"), hash[:8])
}
