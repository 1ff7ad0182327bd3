package otlp

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/test/nodetest"
)

// A node is an addon.Source that a test fills, with export running on it.
type node struct {
	addon.Source
	summaries []*agentv1.Container
	findings  chan addon.Finding
	registry  *prometheus.Registry
	done      chan struct{}
}

func (n *node) Summaries() []*agentv1.Container { return n.summaries }

func (n *node) Findings(ctx context.Context) <-chan addon.Finding {
	context.AfterFunc(ctx, func() { close(n.findings) })
	return n.findings
}

func container(i int) *agentv1.Container {
	return &agentv1.Container{
		Namespace: "shop", Pod: fmt.Sprint("web-", i), Container: "app",
		PodUid: fmt.Sprint("uid-", i), ContainerId: fmt.Sprint("id-", i), Workload: "web", WorkloadKind: "Deployment",
	}
}

func startNode(t *testing.T, containers int, variables string) *node {
	n := &node{findings: make(chan addon.Finding), registry: prometheus.NewRegistry(), done: make(chan struct{})}
	define, labels := promauto.With(n.registry), []string{"namespace", "pod", "container"}
	live := define.NewGaugeVec(prometheus.GaugeOpts{Name: "oakum_live_bytes"}, labels)
	samples := define.NewCounterVec(prometheus.CounterOpts{Name: "oakum_samples_total"}, labels)
	sites := define.NewGaugeVec(prometheus.GaugeOpts{Name: "oakum_leak_site_live_bytes"}, append(labels, "site"))
	for i := range containers {
		summary, earlier := container(i), container(i)
		earlier.ContainerId, earlier.Ended = "dead", &agentv1.Ending{}
		n.summaries = append(n.summaries, summary, earlier)
		live.WithLabelValues("shop", summary.Pod, "app").Set(float64(1000 + i))
		samples.WithLabelValues("shop", summary.Pod, "app").Inc()
		// This makes a container's data about as large as a real one's.
		sites.WithLabelValues("shop", summary.Pod, "app", strings.Repeat("x", 8<<10)).Set(1)
	}
	export := exportOf("OTEL_METRIC_EXPORT_INTERVAL=100;" + variables)
	go func() {
		defer close(n.done)
		if err := export.Run(t.Context(), addon.Host{Source: n, Registry: n.registry, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { <-n.done })
	return n
}

// awaitHealth takes label values in the order of their names.
func (n *node) awaitHealth(t *testing.T, least float64, name string, labelValues ...string) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		families, err := n.registry.Gather()
		must(t, err)
		for _, family := range families {
			for _, series := range family.Metric {
				matches := family.GetName() == name && series.GetGauge().GetValue()+series.GetCounter().GetValue() >= least
				for i, value := range labelValues {
					matches = matches && series.Label[i].GetValue() == value
				}
				if matches {
					return nil
				}
			}
		}
		return fmt.Errorf("%s%v is under %g", name, labelValues, least)
	})
}

func to(protocol, address string) string {
	return fmt.Sprintf("_PROTOCOL=%s;_ENDPOINT=http://%s;", protocol, address)
}

func TestEachContainerIsAResourceOfItsOwnOverMutualTLS(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	certificateFile, keyFile := filepath.Join(t.TempDir(), "tls.crt"), filepath.Join(t.TempDir(), "tls.key")
	nodetest.Write(t, certificateFile, certificate)
	nodetest.Write(t, keyFile, key)
	clientFile, clientKeyFile := clientCertificate(t)

	overBothProtocols(t, func(t *testing.T, protocol string) {
		address := nodetest.FreeAddress(t)
		collector := startCollector(t, protocol, address, fmt.Sprintf("{cert_file: %q, key_file: %q, client_ca_file: %q}", certificateFile, keyFile, clientFile))
		secure := fmt.Sprintf("_PROTOCOL=%s;_ENDPOINT=https://%s;_COMPRESSION=gzip;", protocol, address)
		trusting, known := "_CERTIFICATE="+certificateFile+";", "_CLIENT_CERTIFICATE="+clientFile+";_CLIENT_KEY="+clientKeyFile+";"
		node := startNode(t, 2, secure+trusting+known+"OTEL_SERVICE_NAME=mine;OTEL_RESOURCE_ATTRIBUTES=k8s.cluster.name=eu,k8s.daemonset.name=oakum-agent")
		node.findings <- addon.Finding{Container: container(1), Site: &agentv1.Site{}}

		shared := attributes{"service.name": "mine", "service.version": "1.2.3", "service.instance.id": "node-a", "k8s.node.name": "node-a", "k8s.cluster.name": "eu"}
		ofAgent, ofContainer := attributes{"k8s.daemonset.name": "oakum-agent"}, attributes{
			"k8s.namespace.name": "shop", "k8s.pod.name": "web-1", "k8s.pod.uid": "uid-1", "k8s.container.name": "app",
			"k8s.deployment.name": "web", "container.id": "id-1",
		}
		maps.Copy(ofAgent, shared)
		maps.Copy(ofContainer, shared)
		if got := collector.awaitPoint(t, "oakum_live_bytes", "web-1"); !maps.Equal(got.resource, ofContainer) || got.value != 1001 || got.labels["pod"] != "web-1" {
			t.Errorf("the gauge is %+v", got)
		}
		if got := collector.awaitPoint(t, "oakum_samples_total", "web-0"); !got.metric.GetSum().GetIsMonotonic() {
			t.Errorf("the counter is %+v", got)
		}
		if got := collector.awaitPoint(t, "oakum_agent_otlp_state", ""); !maps.Equal(got.resource, ofAgent) {
			t.Errorf("the agent's resource is %v", got.resource)
		}
		if got := collector.awaitRecord(t, "oakum.leak.found", "web-1"); !maps.Equal(got.resource, ofContainer) {
			t.Errorf("the record's resource is %v", got.resource)
		}
		for _, lacking := range []string{trusting, known} {
			startNode(t, 0, secure+lacking+"_TIMEOUT=2000").awaitHealth(t, 1, "oakum_agent_otlp_requests_total", resultFailed, "metrics")
		}
	})
}

func TestFindingsArriveWithTheirStacksAndOddSymbolsStayText(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol string) {
		address := nodetest.FreeAddress(t)
		collector, node := startCollector(t, protocol, address, ""), startNode(t, 0, to(protocol, address))
		const odd, escaped = "say<\"b\">\nmain\x1b[2J\xff", `say<"b">\nmain\x1b[2J\xff`
		finding := addon.Finding{Container: container(0), Label: odd, Site: &agentv1.Site{LiveBytes: 4096, StaleBytes: 512, GrowthBytesPerSecond: 64, Stack: []*agentv1.Frame{
			{Module: "/lib/libx.so", Offset: "0x10"}, {Function: odd, File: "a.c", Line: 7},
		}}}
		finding.Container.Forecast = &agentv1.Forecast{ExhaustionWithoutOakumSeconds: new(90.0)}
		node.findings <- finding
		finding.Over = true
		node.findings <- finding
		finding.Container = proto.CloneOf(finding.Container)
		finding.Container.Ended = &agentv1.Ending{Reason: "OOMKilled"}
		node.findings <- finding

		found, want := collector.awaitRecord(t, "oakum.leak.found", "web-0"), attributes{
			"code.stacktrace": "/lib/libx.so+0x10\n" + escaped + "  a.c:7\n", "code.function.name": escaped, "code.file.path": "a.c", "code.line.number": "7",
			"oakum.leak.site": escaped, "oakum.leak.live_bytes": "4096", "oakum.leak.stale_bytes": "512", "oakum.leak.growth_bytes_per_second": "64",
			"oakum.exhaustion_without_oakum_seconds": "90",
		}
		if !maps.Equal(found.attributes, want) || found.SeverityText != "WARN" || !strings.Contains(found.Body.GetStringValue(), "leaks 64 B/s, 4.0 KiB so far, at "+escaped) {
			t.Errorf("got %v", found)
		}
		if stopped := collector.awaitRecord(t, "oakum.leak.stopped", "web-0"); stopped.SeverityText != "INFO" {
			t.Errorf("got %v", stopped)
		}
		ended := collector.awaitRecord(t, "oakum.leak.container_ended", "web-0")
		if ended.attributes["oakum.container.end_reason"] != "OOMKilled" || !strings.HasSuffix(ended.Body.GetStringValue(), "--previous") {
			t.Errorf("got %v", ended)
		}
	})
}

// Their 20 MB would not fit one gRPC message, whose limit is the lower of the two protocols'.
func TestAllOf2500ContainersArriveWithinTheDefaultMessageSize(t *testing.T) {
	const containers = 2500
	address := nodetest.FreeAddress(t)
	collector := startCollector(t, protocolGRPC, address, "")
	startNode(t, containers, to(protocolGRPC, address)+"OTEL_METRIC_EXPORT_INTERVAL=2000")
	// Each wait is for any progress, so a slow machine only takes longer.
	for seen := map[string]bool{}; len(seen) < containers; {
		before := len(seen)
		collector.await(t, func() error {
			for _, each := range collector.points {
				if each.metric.Name == "oakum_live_bytes" {
					seen[each.resource["k8s.pod.uid"]] = true
				}
			}
			if collector.points = nil; len(seen) == before {
				return fmt.Errorf("only %d containers arrived", len(seen))
			}
			return nil
		})
	}
}

func TestBothSignalsCarryTheirHeadersAndAreCompressed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol string) {
		address, seen := nodetest.FreeAddress(t), make(chan http.Header)
		serve(t, address, func(_ http.ResponseWriter, request *http.Request) {
			select {
			case seen <- request.Header:
			case <-t.Context().Done():
			}
		})
		for want, variables := range map[string]string{"Bearer shared": "OTEL_LOGS_EXPORTER=none", "Bearer own": "OTEL_METRICS_EXPORTER=none"} {
			node := startNode(t, 0, to(protocol, address)+"_COMPRESSION=GZIP\r\n;_HEADERS=\ufeffAuthorization=Bearer%20shared, x-org = a+b==,\r\n;"+
				"_LOGS_HEADERS=\ufeff Authorization=Bearer own,x-org=a+b==,\n;"+variables)
			if want == "Bearer own" {
				node.findings <- addon.Finding{Container: &agentv1.Container{}, Site: &agentv1.Site{}}
			}
			nodetest.Eventually(t, func() error {
				if got := <-seen; got.Get("Authorization") != want || got.Get("X-Org") != "a+b==" || got.Get("Content-Encoding")+got.Get("Grpc-Encoding") != "gzip" {
					return fmt.Errorf("want %s, got %v", want, got)
				}
				return nil
			})
		}
	})
}

func TestWithNothingAskedForNothingIsLeftRunning(t *testing.T) {
	node := startNode(t, 1, "")
	<-node.done
	node.awaitHealth(t, 1, "oakum_agent_otlp_state", "metrics", stateOff)
	node.awaitHealth(t, 1, "oakum_agent_otlp_state", "logs", stateOff)
}

func TestABadSettingOfOneSignalLeavesTheOtherOn(t *testing.T) {
	address := nodetest.FreeAddress(t)
	collector := startCollector(t, protocolHTTP, address, "")
	node := startNode(t, 1, to(protocolHTTP, address)+"_LOGS_TIMEOUT=10s")
	node.awaitHealth(t, 1, "oakum_agent_otlp_state", "logs", stateMisconfigured)
	collector.awaitPoint(t, "oakum_live_bytes", "web-0")
}

// clientCertificate returns the files of a certificate that is its own authority.
func clientCertificate(t *testing.T) (certificateFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), nil)
	must(t, err)
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "agent"}, key)
	must(t, err)
	certificatePEM, err := cert.EncodeCertificates(certificate)
	must(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	certificateFile, keyFile = filepath.Join(t.TempDir(), "client.crt"), filepath.Join(t.TempDir(), "client.key")
	nodetest.Write(t, certificateFile, certificatePEM)
	nodetest.Write(t, keyFile, keyPEM)
	return certificateFile, keyFile
}
