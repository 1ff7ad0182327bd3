// Package client reaches node agents as a kubeconfig's user, always through the API server.
// Imports: api/v1, client/kube, injector/contract, source/scan.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"oakum.io/oakum/agent/internal/client/kube"
)

const (
	// The chart's names.
	agentName     = "oakum-agent"
	agentBinding  = "oakum-agent-api"
	agentSelector = "app.kubernetes.io/name=oakum,app.kubernetes.io/component=agent"

	requestsPerSecond = 50
)

var errNotInstalled = errors.New("found no oakum agents: the chart is not installed or is older than this command, or its agent.mode is not daemonset, or its api.enabled is false")

// Cluster is one user's view of a cluster.
type Cluster struct {
	config *rest.Config
	core   *rest.RESTClient
	ticket ticket
}

// NewCluster contacts nobody.
func NewCluster(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = requestsPerSecond, requestsPerSecond
	core, err := kube.NewClient(config)
	return &Cluster{config: config, core: core}, err
}

// Pod returns nil if there is none of that name.
func (c *Cluster) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	err := c.core.Get().Namespace(namespace).Resource("pods").Name(name).Do(ctx).Into(pod)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return pod, err
}

// Pods lists those that match a label selector. An empty namespace stands for all.
func (c *Cluster) Pods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.core.Get().NamespaceIfScoped(namespace, namespace != "").Resource("pods").Param("labelSelector", selector).Do(ctx).Into(&pods)
	return pods.Items, err
}

// Names lists a core resource that has no namespace, such as nodes.
func (c *Cluster) Names(ctx context.Context, resource string) ([]string, error) {
	var list struct {
		Items []struct{ Metadata struct{ Name string } }
	}
	body, err := c.core.Get().Resource(resource).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	names := make([]string, len(list.Items))
	for i, item := range list.Items {
		names[i] = item.Metadata.Name
	}
	return names, err
}

// agents finds the running agent of one node or, if that is empty, of each.
func (c *Cluster) agents(ctx context.Context, node string) ([]Agent, error) {
	namespace, err := c.agentNamespace(ctx)
	if err != nil {
		return nil, err
	}
	fields := "status.phase=Running,spec.serviceAccountName=" + agentName
	if node != "" {
		fields += ",spec.nodeName=" + node
	}
	var pods corev1.PodList
	err = c.core.Get().Namespace(namespace).Resource("pods").Param("labelSelector", agentSelector).Param("fieldSelector", fields).Do(ctx).Into(&pods)
	if err != nil {
		return nil, explainRefusal(err)
	}
	var agents []Agent
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			agents = append(agents, Agent{Node: pod.Spec.NodeName, cluster: c, namespace: namespace, pod: pod.Name})
		}
	}
	switch {
	case len(agents) > 0:
		return agents, nil
	case node != "":
		return nil, fmt.Errorf("no oakum agent is running on node %s; see the DaemonSet in the namespace %s", node, namespace)
	}
	return nil, fmt.Errorf("no oakum agent is running; see the DaemonSet in the namespace %s", namespace)
}

// agentNamespace decides whose reports are believed. Anyone can label a pod and many can name
// a namespace, but only a cluster's administrator can write a ClusterRoleBinding.
func (c *Cluster) agentNamespace(ctx context.Context) (string, error) {
	body, err := c.core.Get().AbsPath("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", agentBinding).DoRaw(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return "", errNotInstalled
	case apierrors.IsForbidden(err):
		return "", errors.New("you may not connect to oakum's agents; an administrator can install the chart with you in api.users")
	}
	var binding rbacv1.ClusterRoleBinding
	if err == nil {
		err = json.Unmarshal(body, &binding)
	}
	if err != nil {
		return "", fmt.Errorf("looking for oakum's agents: %w", err)
	}
	for _, subject := range binding.Subjects {
		account, _ := strings.CutPrefix(subject.Name, "system:serviceaccount:")
		if namespace, found := strings.CutSuffix(account, ":"+agentName); found {
			return namespace, nil
		}
	}
	return "", errNotInstalled
}

func explainRefusal(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; an administrator can add you to the oakum chart's api.users", err)
	}
	return err
}
