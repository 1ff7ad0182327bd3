package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
)

const (
	ownLabels = "app.kubernetes.io/name=oakum,app.kubernetes.io/component="
	pageSize  = "500"
)

// The chart's kubeVersion: the first release with native sidecars on by default.
var oldestKubernetes = release{1, 29}

// Cluster is a cluster to check. Its only writes are dry runs.
type Cluster struct {
	Client rest.Interface
	// Namespace is where pods are tried; if empty, the first that opted in, or else the default one.
	Namespace string
}

// Check runs every check that the caller's rights allow.
func (c Cluster) Check(ctx context.Context) Report {
	var r Report
	var server version.Info
	if err := call(ctx, c.Client.Get().AbsPath("/version"), &server); err != nil {
		r.add("kubernetes", Unchecked.because("the API server did not answer: %v", err))
		return r
	}
	r.add("kubernetes", judgeKubernetes(server.GitVersion))

	nodes, nodesErr := list[corev1.Node](ctx, c.Client, "/api/v1/nodes")
	r.add("nodes", unless(nodesErr, func() verdict { return judgeNodes(nodes) }))

	installed, installedErr := c.readInstallation(ctx)
	optedIn, optedInErr := c.optedInNamespaces(ctx)
	trialNamespace := c.trialNamespace(optedIn, installed)
	admitted, admission := c.checkAdmission(ctx, trialNamespace, installed)
	r.add("certificate", unless(installedErr, installed.judgeCertificate))
	r.add("webhook", admission)
	r.add("agents", c.checkAgents(ctx, admitted))
	r.add("kill_switch", c.checkKillSwitch(ctx))
	r.add("encryption", c.checkEncryption(ctx, admitted))
	r.add("image_volumes", unless(nodesErr, func() verdict { return c.checkImageVolumes(ctx, trialNamespace, nodes, admitted) }))
	r.add("namespaces", unless(optedInErr, func() verdict { return judgeNamespaces(optedIn, installed) }))
	r.add("pods", unless(optedInErr, func() verdict { return c.checkPods(ctx, optedIn, installed) }))
	r.add("scraping", unless(installedErr, func() verdict { return c.follow(ctx, scraping, installed) }))
	r.add("alerts", unless(installedErr, func() verdict { return c.follow(ctx, alerting, installed) }))
	r.add("dashboards", unless(installedErr, func() verdict { return c.checkDashboards(ctx, installed) }))
	return r
}

func unless(err error, judge func() verdict) verdict {
	if err != nil {
		return Unchecked.because("%v", err)
	}
	return judge()
}

func call(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("reading the API server's answer: %w", err)
	}
	return nil
}

// list fetches every page. Each option changes the request.
func list[T any](ctx context.Context, client rest.Interface, path string, options ...func(*rest.Request)) ([]T, error) {
	var all []T
	for next := ""; ; {
		request := client.Get().AbsPath(path).Param("limit", pageSize).Param("continue", next)
		for _, option := range options {
			option(request)
		}
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}
		if err := call(ctx, request, &page); err != nil {
			return nil, err
		}
		if all, next = append(all, page.Items...), page.Metadata.Continue; next == "" {
			return all, nil
		}
	}
}

func labelled(selector string) func(*rest.Request) {
	return func(request *rest.Request) { request.Param("labelSelector", selector) }
}

func judgeKubernetes(gitVersion string) verdict {
	switch r, ok := parseRelease(strings.TrimPrefix(gitVersion, "v")); {
	case !ok:
		return Unchecked.because("%q is not a Kubernetes version", gitVersion)
	case r.before(oldestKubernetes):
		return Failed.because("Kubernetes %s is older than %s, so the chart will not install", gitVersion, oldestKubernetes)
	}
	return OK.because("Kubernetes %s", gitVersion)
}

func countPods(sets []appsv1.DaemonSet) (ready, wanted int32) {
	for _, set := range sets {
		ready, wanted = ready+set.Status.NumberReady, wanted+set.Status.DesiredNumberScheduled
	}
	return ready, wanted
}

func (c Cluster) checkAgents(ctx context.Context, admitted *corev1.Pod) verdict {
	sets, err := list[appsv1.DaemonSet](ctx, c.Client, "/apis/apps/v1/daemonsets", labelled(ownLabels+"agent"))
	switch {
	case err != nil:
		return Unchecked.because("%v", err)
	case len(sets) == 0 && hasSidecar(admitted):
		return OK.because("each injected pod gets the agent as a sidecar")
	case len(sets) == 0:
		return Warning.because("no agent is installed, so there will be no metrics and no kill switch")
	}
	ready, wanted := countPods(sets)
	if wanted == 0 || ready < wanted {
		return Failed.because("%d of %d agents are ready, and a node without one has no metrics and no kill switch; see 'kubectl -n %s describe daemonset %s'",
			ready, wanted, sets[0].Namespace, sets[0].Name)
	}
	return OK.because("%d of %d agents are ready", ready, wanted)
}
