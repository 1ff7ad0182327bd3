package test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	podsPerSecond = 200
	loadDuration  = 15 * time.Second
	targetP99     = 10 * time.Millisecond
)

const typicalPod = `
metadata: {generateName: web-, labels: {app: web}, annotations: {oakum.io/memory-target: 200Mi}}
spec:
  containers:
  - name: app
    image: shop
    env: [{name: A, value: a}, {name: B, valueFrom: {secretKeyRef: {name: s, key: k}}}]
    ports: [{containerPort: 8080}]
    readinessProbe: {httpGet: {port: 8080}}
    resources: {limits: {cpu: 1, memory: 256Mi}}
    volumeMounts: [{name: settings, mountPath: /etc/shop}]
  - {name: logs, image: logs, resources: {limits: {cpu: 100m, memory: 64Mi}}}
  volumes: [{name: settings, configMap: {name: shop}}]`

// BenchmarkAdmission times the API server's call to one replica, over TLS. Requests leave on a fixed
// schedule and are timed from when they were due, so a stall is charged to all that it delays.
func BenchmarkAdmission(b *testing.B) {
	c := startCluster(b, "ImageVolume=false")
	c.install(b, "")
	r := c.startReplica(b)
	c.serveWith(b, r)

	stored, _ := c.admit(b, metav1.NamespaceDefault, decode[corev1.Pod](b, typicalPod))
	pod, err := json.Marshal(stored)
	must(b, err)
	review := fmt.Appendf(nil, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request":
		{"uid": "1", "operation": "CREATE", "kind": {"version": "v1", "kind": "Pod"}, "namespace": "shop", "object": %s}}`, pod)
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(c.secret(b).Data["ca.crt"])
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		MaxIdleConnsPerHost: 25, // as in client-go
		MaxConnsPerHost:     25, // bounds the load on a starved machine; time in the queue still counts
		TLSClientConfig:     &tls.Config{RootCAs: authorities, ServerName: "oakum-injector.oakum-system.svc"},
	}}
	call := func() {
		response, err := client.Post("https://"+r.addr+"/mutate/namespace", "application/json", bytes.NewReader(review))
		if err != nil {
			b.Error(err)
			return
		}
		defer func() { _ = response.Body.Close() }()
		if answer, err := io.ReadAll(response.Body); err != nil || !bytes.Contains(answer, []byte(`"patch"`)) {
			b.Errorf("no patch in %s: %v", answer, err)
		}
	}
	call() // connects

	latencies := make([]time.Duration, int(loadDuration.Seconds())*podsPerSecond)
	var calls sync.WaitGroup
	before, start := r.usage(b), time.Now()
	for i := range latencies {
		due := start.Add(time.Duration(i) * time.Second / podsPerSecond)
		time.Sleep(time.Until(due))
		calls.Go(func() {
			call()
			latencies[i] = time.Since(due)
		})
	}
	calls.Wait()
	after := r.usage(b)
	cpuMilliseconds := (after.CPUTime() - before.CPUTime()) * 1000 / float64(len(latencies))

	slices.Sort(latencies)
	p50, p99 := latencies[len(latencies)/2], latencies[len(latencies)*99/100]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(p50.Seconds()*1000, "p50-ms")
	b.ReportMetric(p99.Seconds()*1000, "p99-ms")
	b.ReportMetric(cpuMilliseconds, "cpu-ms/pod")
	b.ReportMetric(float64(after.ResidentMemory())/(1<<20), "rss-MiB")
	if p99 >= targetP99 {
		b.Errorf("p99 is %v, and the target is under %v (p50 %v, %.2f ms of CPU a pod)", p99, targetP99, p50, cpuMilliseconds)
	}
}

func (r *replica) usage(b *testing.B) procfs.ProcStat {
	process, err := procfs.NewProc(r.process.Pid)
	must(b, err)
	stat, err := process.Stat()
	must(b, err)
	return stat
}
