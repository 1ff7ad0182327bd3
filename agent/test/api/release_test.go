package api

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	corev1 "k8s.io/api/core/v1"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/test/nodetest"
	"oakum.io/oakum/agent/test/release"
)

// testRelease is the part of package release's tests that needs a cluster.
func (w *world) testRelease(t *testing.T) {
	w.createNamespace(t, "archive")
	if *release.Recording {
		w.recordState(t)
	}
	podsDir, address, metrics := t.TempDir(), nodetest.FreeAddress(t), nodetest.FreeAddress(t)
	pod := w.runPod(t, "south", "archive", "living")
	nodetest.StartService(t, nodetest.UnderAllocator(t, nodetest.StatsDir(podsDir, pod, "app")), nodetest.CompileService(t)).Do(t, "grow")
	w.runBuiltAgent(t, "south", podsDir, restoreState(t, pod), address, "--metrics-addr", metrics, "--model", release.Path(t, "lifetimes.model"))
	restored := time.Now()

	var scrape []byte
	nodetest.Eventually(t, func() error {
		response, err := http.Get("http://" + metrics + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if scrape, err = io.ReadAll(response.Body); !bytes.Contains(scrape, []byte("\noakum_live_bytes{")) {
			return errors.Join(err, errors.New("no process is reported"))
		}
		return release.Lost(t, "metrics", slices.Concat(seriesOf(t, scrape), rareSeries(t)))
	})
	if !bytes.Contains(scrape, []byte("\noakum_agent_model_loaded 1\n")) {
		t.Error("the model is not loaded")
	}

	for name, arguments := range map[string]string{"top": "top --node south", "stats": "stats pod/dead", "leaks": "leaks pod/dead"} {
		release.Keeps(t, "previous-"+name, release.Values(t, []byte(plugin(t, w.admin, arguments+" -n archive --previous --json").Succeeded(t))))
	}
	release.Keeps(t, "live-top", release.Fields(t, []byte(plugin(t, w.admin, "top --node south -n archive --json").Succeeded(t))))

	admin := (&agent{grpcAddress: address}).withCertificate(t, w.Config)
	name := &agentv1.ContainerName{Namespace: "archive", Pod: "dead", Container: "app"}
	dead, err := admin.GetReport(admin.ctx, &agentv1.GetReportRequest{Name: name, Previous: true})
	must(t, err)
	release.Keeps(t, "previous-report", release.Values(t, []byte(protojson.Format(dead))))
	saved, err := admin.GetProfile(admin.ctx, &agentv1.GetProfileRequest{Name: name, Previous: true})
	must(t, err)
	heap, err := profile.ParseData(saved.GetPprof())
	must(t, err)
	release.Keeps(t, "previous-profile", regexp.MustCompile(`\s*\n\s*`).Split(strings.TrimSpace(heap.String()), -1))

	name.Pod = "living"
	living, err := admin.GetReport(admin.ctx, &agentv1.GetReportRequest{Name: name})
	must(t, err)
	release.Keeps(t, "trail", release.Values(t, []byte(protojson.Format(living.GetReport().GetHistory()[0]))))

	// The release recorded no UID, so its reports go by time, which the API server keeps in seconds.
	time.Sleep(time.Until(restored.Add(2 * time.Second)))
	w.deleteNamespace(t, "archive")
	w.createNamespace(t, "archive")
	name.Pod = "dead"
	_, err = admin.GetReport(admin.ctx, &agentv1.GetReportRequest{Name: name, Previous: true})
	wantCode(t, "the report, for the next namespace of that name", err, codes.NotFound)
}

// recordState leaves the report of one container that leaked and died, and the trail of one that lives.
func (w *world) recordState(t *testing.T) {
	podsDir, stateDir, program, started := t.TempDir(), release.Path(t, "state"), nodetest.CompileService(t, "-g"), time.Now()
	must(t, errors.Join(os.RemoveAll(stateDir), os.Mkdir(stateDir, 0o750)))
	dead, living := w.runPod(t, "past", "archive", "dead"), w.runPod(t, "past", "archive", "living")
	nodetest.StartService(t, nodetest.UnderAllocator(t, nodetest.StatsDir(podsDir, living, "app")), program).Do(t, "grow")
	leaker := nodetest.StartService(t, append(nodetest.UnderAllocator(t, nodetest.StatsDir(podsDir, dead, "app")),
		"OAKUM_QUARANTINE=true", "OAKUM_MEMORY_TARGET=1Gi", "OAKUM_STALE_AFTER=2s"), program)
	stop := w.runBuiltAgent(t, "past", podsDir, stateDir, nodetest.FreeAddress(t))
	leaker.Do(t, "misuse")
	for step := range 200 {
		if leaker.Do(t, "leak"); step == 150 {
			plugin(t, w.admin, "leaks --prove pod/dead -n archive").Succeeded(t)
		}
		time.Sleep(200 * time.Millisecond)
	}
	leaker.Stop()
	slices.Reverse(dead.Status.ContainerStatuses)
	w.Kill(t, dead, "OOMKilled", started)
	time.Sleep(5 * time.Second)
	stop()
	must(t, errors.Join(w.Delete(t.Context(), dead), w.Delete(t.Context(), living)))
}

// restoreState copies the recorded files as if they had just been written, and the trail as this pod's.
func restoreState(t *testing.T, living *corev1.Pod) (stateDir string) {
	stateDir = t.TempDir()
	paths, err := filepath.Glob(release.Path(t, "state/*"))
	must(t, err)
	for _, path := range paths {
		file, err := os.ReadFile(path)
		must(t, err)
		firstLine, packed, _ := bytes.Cut(file, []byte("\n"))
		unpacker, err := gzip.NewReader(bytes.NewReader(packed))
		must(t, err)
		plain, err := io.ReadAll(unpacker)
		must(t, err)
		plain = regexp.MustCompile(`"written":"[^"]*"`).ReplaceAll(plain, fmt.Appendf(nil, `"written":%q`, time.Now().Format(time.RFC3339Nano)))
		if strings.HasPrefix(filepath.Base(path), "trail-") {
			plain = regexp.MustCompile(`"pod_uid":"[^"]*"`).ReplaceAll(plain, fmt.Appendf(nil, `"pod_uid":%q`, living.UID))
		}
		restored := bytes.NewBuffer(fmt.Appendln(nil, string(firstLine)))
		packer := gzip.NewWriter(restored)
		_, err = packer.Write(plain)
		must(t, errors.Join(err, packer.Close()))
		nodetest.Write(t, filepath.Join(stateDir, filepath.Base(path)), restored.Bytes())
	}
	return stateDir
}

func seriesOf(t *testing.T, scrape []byte) (facts []string) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(scrape))
	must(t, err)
	for name, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		if strings.HasPrefix(name, "oakum_") {
			facts = append(facts, fmt.Sprint(name, " is a ", family.GetType(), " by ", labels))
		}
	}
	return facts
}

// rareSeries stands in for those that a quiet container lacks. The exporter's own test holds it to the
// golden scrape. Those of tracing and of the injector can only be looked for in the programs.
func rareSeries(t *testing.T) (facts []string) {
	golden := strings.TrimSpace(nodetest.Run(t, exec.Command("find", nodetest.Built(t, "agent/internal"), "-name", "scrape.txt")).Succeeded(t))
	scrape, err := os.ReadFile(golden)
	must(t, err)
	var programs []byte
	for _, name := range []string{"bin/oakum", "bin/oakum-injector"} {
		program, err := os.ReadFile(nodetest.Built(t, name))
		must(t, err)
		programs = append(programs, program...)
	}
	for _, name := range []string{
		"oakum_agent_growth_traces_total", "oakum_agent_untimed_page_faults_total", "oakum_oom_kills_total", "oakum_page_fault_seconds_total",
		"oakum_page_faults_total", "oakum_injector_admissions_total", "oakum_injector_certificate_expiry_timestamp_seconds",
		"oakum_agent_otlp_dropped_findings_total", "oakum_agent_otlp_requests_total",
	} {
		if bytes.Contains(programs, []byte(name)) {
			facts = append(facts, name+" is in a program")
		}
	}
	return append(facts, seriesOf(t, scrape)...)
}
