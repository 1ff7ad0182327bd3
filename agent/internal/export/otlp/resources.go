package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

var workloadKeys = map[string]attribute.Key{
	"Deployment":            semconv.K8SDeploymentNameKey,
	"StatefulSet":           semconv.K8SStatefulSetNameKey,
	"DaemonSet":             semconv.K8SDaemonSetNameKey,
	"ReplicaSet":            semconv.K8SReplicaSetNameKey,
	"ReplicationController": semconv.K8SReplicationControllerNameKey,
	"Job":                   semconv.K8SJobNameKey,
	"CronJob":               semconv.K8SCronJobNameKey,
}

// resources says whom data is about. Backends look for k8s.* on the resource, so each container has its own.
type resources struct {
	agent *resource.Resource
	// shared is what is as true of a container as of the agent.
	shared []attribute.KeyValue
}

func newResources(node, version string) (resources, error) {
	hostname, _ := os.Hostname()
	// Of two attributes with one key, a resource keeps the later.
	agent, err := resource.New(context.Background(), resource.WithSchemaURL(semconv.SchemaURL), resource.WithAttributes(present(
		semconv.ServiceName("oakum-agent"), semconv.ServiceVersion(version), semconv.ServiceInstanceID(cmp.Or(node, hostname)), semconv.K8SNodeName(node),
	)...), resource.WithFromEnv())
	// One such byte would make every request fail.
	if err != nil || !utf8.ValidString(fmt.Sprint(agent.Attributes())) {
		return resources{}, errors.New("OTEL_RESOURCE_ATTRIBUTES: write KEY=VALUE,KEY=VALUE, in UTF-8")
	}
	return resources{agent, slices.DeleteFunc(agent.Attributes(), describesAgentsPod)}, nil
}

func describesAgentsPod(given attribute.KeyValue) bool {
	key := string(given.Key)
	if strings.HasPrefix(key, "k8s.cluster.") || strings.HasPrefix(key, "k8s.node.") {
		return false
	}
	return strings.HasPrefix(key, "k8s.") || strings.HasPrefix(key, "container.")
}

func (r resources) of(container *agentv1.Container) *resource.Resource {
	own := present(
		semconv.K8SNamespaceName(container.Namespace), semconv.K8SPodName(container.Pod), semconv.K8SPodUID(container.PodUid),
		semconv.K8SContainerName(container.Container), semconv.ContainerID(container.ContainerId),
	)
	if key, known := workloadKeys[container.WorkloadKind]; known {
		own = append(own, key.String(container.Workload))
	}
	return resource.NewWithAttributes(semconv.SchemaURL, slices.Concat(r.shared, own)...)
}

func present(attributes ...attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(attributes, func(a attribute.KeyValue) bool { return a.Value.AsString() == "" })
}
