package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
)

const operatorAPI = "/apis/monitoring.coreos.com/v1"

// A prometheus is the part of the Operator's resource that decides what it loads.
type prometheus struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		PodMonitorSelector, PodMonitorNamespaceSelector *metav1.LabelSelector
		RuleSelector, RuleNamespaceSelector             *metav1.LabelSelector
		RoutePrefix                                     string
	}
}

// A link is one kind of the chart's objects that Prometheus must select, and then load.
type link struct {
	kind, resource, component, value, field string
	selectors                               func(prometheus) (objects, namespaces *metav1.LabelSelector)
	// judgeLoaded asks Prometheus itself.
	judgeLoaded func(Cluster, context.Context, prometheus, *installation) verdict
}

var (
	scraping = link{"PodMonitor", "podmonitors", "agent", "podMonitor", "podMonitor",
		func(p prometheus) (_, _ *metav1.LabelSelector) {
			return p.Spec.PodMonitorSelector, p.Spec.PodMonitorNamespaceSelector
		}, Cluster.judgeTargets}
	alerting = link{"PrometheusRule", "prometheusrules", "monitoring", "prometheusRule", "rule",
		func(p prometheus) (_, _ *metav1.LabelSelector) {
			return p.Spec.RuleSelector, p.Spec.RuleNamespaceSelector
		}, Cluster.judgeRules}
)

func (p prometheus) String() string { return "Prometheus " + p.Namespace + "/" + p.Name }

// A missing selector matches nothing, and an empty one everything.
func matches(selector *metav1.LabelSelector, have map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(have))
}

// wantedLabels lists KEY=VALUE for each label that a selector demands.
func wantedLabels(selector *metav1.LabelSelector) (wanted []string) {
	for key, value := range selector.MatchLabels {
		wanted = append(wanted, key+"="+value)
	}
	for _, rule := range selector.MatchExpressions {
		if rule.Operator == metav1.LabelSelectorOpIn || rule.Operator == metav1.LabelSelectorOpExists {
			wanted = append(wanted, rule.Key+"="+append(rule.Values, "true")[0])
		}
	}
	return slices.Sorted(slices.Values(wanted))
}

func (i *installation) upgradeCommand(flags ...string) string {
	return fmt.Sprintf("helm upgrade %s charts/oakum -n %s --reset-then-reuse-values %s", i.release, i.namespace, strings.Join(flags, " "))
}

func labelFlags(value string, wanted ...string) (flags []string) {
	for _, label := range wanted {
		key, text, _ := strings.Cut(label, "=")
		flags = append(flags, fmt.Sprintf("--set-string '%s.labels.%s=%s'", value, strings.ReplaceAll(key, ".", `\.`), text))
	}
	return flags
}

// follow goes from the chart's object to a Prometheus that has loaded it, and names the first broken link.
func (c Cluster) follow(ctx context.Context, l link, installed *installation) verdict {
	if installed.absent() {
		return Unchecked.because("the chart is not installed")
	}
	if err := c.Client.Get().AbsPath(operatorAPI).Do(ctx).Error(); apierrors.IsNotFound(err) {
		return OK.because("the cluster has no Prometheus Operator, so no %s is needed; see \"Monitoring\" in docs/kubernetes.md", l.kind)
	}
	objects, objectsErr := list[metav1.PartialObjectMetadata](ctx, c.Client, operatorAPI+"/namespaces/"+installed.namespace+"/"+l.resource, labelled(ownLabels+l.component))
	servers, serversErr := list[prometheus](ctx, c.Client, operatorAPI+"/prometheuses")
	home, homeErr := list[metav1.PartialObjectMetadata](ctx, c.Client, "/api/v1/namespaces", labelled(corev1.LabelMetadataName+"="+installed.namespace))
	switch err := cmp.Or(objectsErr, serversErr, homeErr); {
	case err != nil || len(home) == 0:
		return Unchecked.because("%v", err)
	case len(objects) == 0:
		return Warning.because("the release has no %s; run: %s", l.kind, installed.upgradeCommand("--set", l.value+".enabled=true"))
	case len(servers) == 0:
		return Unchecked.because("the cluster has no Prometheus resource, so it is not known what reads the %s", l.kind)
	}

	// Of several, the one that is nearest to working says what to mend.
	var nearest verdict
	isSelected := false
	for _, server := range servers {
		selector, namespaces := l.selectors(server)
		looksHere := matches(namespaces, home[0].Labels) || namespaces == nil && server.Namespace == installed.namespace
		switch {
		case looksHere && matches(selector, objects[0].Labels):
			if nearest = l.judgeLoaded(c, ctx, server, installed); nearest.status == OK {
				return nearest
			}
			isSelected = true
		case isSelected:
		case looksHere && selector != nil:
			nearest = Failed.because("%s selects a %s by %s; run: %s", server, l.kind, metav1.FormatLabelSelector(selector),
				installed.upgradeCommand(labelFlags(l.value, wantedLabels(selector)...)...))
		case nearest.status != "":
		case selector != nil && namespaces != nil && len(wantedLabels(namespaces)) > 0:
			nearest = Failed.because("%s looks for no %s in %s; run: kubectl label namespace %[3]s %s", server, l.kind, installed.namespace,
				strings.Join(wantedLabels(namespaces), " "))
		default:
			field := l.field + "NamespaceSelector"
			if selector == nil {
				field = l.field + "Selector"
			}
			nearest = Failed.because(`%s looks for no %s in %s; run: kubectl -n %s patch prometheus %s --type json -p '[{"op":"add","path":"/spec/%s","value":{}}]'`,
				server, l.kind, installed.namespace, server.Namespace, server.Name, field)
		}
	}
	return nearest
}

// ask calls Prometheus's API through the API server, at the first of the pods that the Operator makes.
func (c Cluster) ask(ctx context.Context, server prometheus, path string, into any, option func(*rest.Request)) error {
	request := c.Client.Get().AbsPath("/api/v1/namespaces", server.Namespace, "pods", "prometheus-"+server.Name+"-0:9090", "proxy", server.Spec.RoutePrefix, path)
	option(request)
	return call(ctx, request, &struct{ Data any }{into})
}

func (c Cluster) judgeTargets(ctx context.Context, server prometheus, installed *installation) verdict {
	var targets struct {
		ActiveTargets []struct{ ScrapePool, Health, LastError string }
	}
	pool := "podMonitor/" + installed.namespace + "/oakum-agent/0"
	if err := c.ask(ctx, server, "api/v1/targets", &targets, func(r *rest.Request) { r.Param("state", "active").Param("scrapePool", pool) }); err != nil {
		return Unchecked.because("%s selects the PodMonitor, but could not be asked for its targets: %v", server, err)
	}
	scraped := 0
	for _, target := range targets.ActiveTargets {
		switch {
		case target.ScrapePool != pool: // an old Prometheus lists all
		case target.Health == "down":
			return Failed.because("%s cannot scrape an agent: %s; check that networkPolicy.metricsFrom admits it", server, target.LastError)
		case target.Health == "up":
			scraped++
		}
	}
	if scraped == 0 {
		return Warning.because("%s selects the PodMonitor, but has scraped no agent; if that lasts two minutes, see whether it may list the pods of %s: "+
			"kubectl -n %s logs prometheus-%s-0", server, installed.namespace, server.Namespace, server.Name)
	}
	return OK.because("%s scrapes %d agents", server, scraped)
}

func (c Cluster) judgeRules(ctx context.Context, server prometheus, _ *installation) verdict {
	var loaded struct {
		Groups []struct {
			Rules []struct{ Name, LastError string }
		}
	}
	if err := c.ask(ctx, server, "api/v1/rules", &loaded, func(r *rest.Request) { r.Param("type", "alert").Param("exclude_alerts", "true") }); err != nil {
		return Unchecked.because("%s selects the PrometheusRule, but could not be asked for its rules: %v", server, err)
	}
	ours := 0
	for _, group := range loaded.Groups {
		for _, rule := range group.Rules {
			if !strings.HasPrefix(rule.Name, "Oakum") {
				continue
			}
			if ours++; rule.LastError != "" {
				return Failed.because("%s cannot evaluate %s: %s", server, rule.Name, rule.LastError)
			}
		}
	}
	if ours == 0 {
		return Warning.because("%s selects the PrometheusRule, but has not loaded it; if that lasts two minutes, read the Operator's log", server)
	}
	return OK.because("%s has loaded %d alerts", server, ours)
}

// checkDashboards reads the settings of the sidecar that Grafana's chart runs.
func (c Cluster) checkDashboards(ctx context.Context, installed *installation) verdict {
	if installed.absent() {
		return Unchecked.because("the chart is not installed")
	}
	grafanas, grafanasErr := list[appsv1.Deployment](ctx, c.Client, "/apis/apps/v1/deployments", labelled("app.kubernetes.io/name=grafana"))
	found := OK.because("no Grafana with a dashboard sidecar was found; import the files in charts/oakum/monitoring")
	for _, grafana := range grafanas {
		for _, container := range grafana.Spec.Template.Spec.Containers {
			if strings.HasSuffix(container.Name, "-sc-dashboard") {
				if found = c.judgeSidecar(ctx, grafana.ObjectMeta, container, installed); found.status == OK {
					return found
				}
			}
		}
	}
	return unless(grafanasErr, func() verdict { return found })
}

func (c Cluster) judgeSidecar(ctx context.Context, grafana metav1.ObjectMeta, sidecar corev1.Container, installed *installation) verdict {
	settings := map[string]string{}
	for _, variable := range sidecar.Env {
		settings[variable.Name] = variable.Value
	}
	name, searched := "Grafana "+grafana.Namespace+"/"+grafana.Name, cmp.Or(settings["NAMESPACE"], grafana.Namespace)
	dashboards, err := list[metav1.PartialObjectMetadata](ctx, c.Client, "/api/v1/namespaces/"+installed.namespace+"/configmaps", metadataOnly, labelled(ownLabels+"monitoring"))
	switch {
	case err != nil:
		return Unchecked.because("%v", err)
	case len(dashboards) == 0:
		return Warning.because("the release has no dashboards; run: %s", installed.upgradeCommand("--set", "dashboards.enabled=true"))
	case searched != "ALL" && !slices.Contains(strings.Split(searched, ","), installed.namespace):
		return Warning.because("%s looks for dashboards only in %s; set sidecar.dashboards.searchNamespace=ALL in its chart", name, searched)
	}
	if value, has := dashboards[0].Labels[settings["LABEL"]]; !has || value != cmp.Or(settings["LABEL_VALUE"], value) {
		return Warning.because("%s wants another label on dashboards; run: %s", name,
			installed.upgradeCommand(labelFlags("dashboards", settings["LABEL"]+"="+cmp.Or(settings["LABEL_VALUE"], "1"))...))
	}
	return OK.because("the sidecar of %s selects %d dashboards", name, len(dashboards))
}
