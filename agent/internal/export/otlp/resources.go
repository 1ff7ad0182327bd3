package otlp

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"

	"oakum.io/oakum/agent/internal/insight"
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

func newResources(config Config, given map[string]string) resources {
	hostname, _ := os.Hostname()
	// Of two attributes with one key, a resource keeps the later.
	attributes := present(
		semconv.ServiceName("oakum-agent"), semconv.ServiceVersion(config.Version),
		semconv.ServiceInstanceID(cmp.Or(config.Node, hostname)), semconv.K8SNodeName(config.Node),
	)
	for key, value := range given {
		attributes = append(attributes, attribute.String(strings.ToValidUTF8(key, "\uFFFD"), strings.ToValidUTF8(value, "\uFFFD")))
	}
	agent := resource.NewWithAttributes(semconv.SchemaURL, attributes...)
	return resources{agent, slices.DeleteFunc(agent.Attributes(), describesAgentsPod)}
}

func describesAgentsPod(given attribute.KeyValue) bool {
	key := string(given.Key)
	if strings.HasPrefix(key, "k8s.cluster.") || strings.HasPrefix(key, "k8s.node.") {
		return false
	}
	return strings.HasPrefix(key, "k8s.") || strings.HasPrefix(key, "container.")
}

func (r resources) of(container *insight.Summary) *resource.Resource {
	own := present(
		semconv.K8SNamespaceName(container.Namespace), semconv.K8SPodName(container.Pod), semconv.K8SPodUID(container.PodUID),
		semconv.K8SContainerName(container.Container), semconv.ContainerID(container.ContainerID),
	)
	if key, known := workloadKeys[container.WorkloadKind]; known {
		own = append(own, key.String(container.Workload))
	}
	return resource.NewWithAttributes(semconv.SchemaURL, slices.Concat(r.shared, own)...)
}

func present(attributes ...attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(attributes, func(a attribute.KeyValue) bool { return a.Value.AsString() == "" })
}
