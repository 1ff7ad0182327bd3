package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

func complainUnlessItNamesTheLeak(file []byte, err error) string {
	if err != nil {
		return err.Error()
	}
	heap, err := profile.ParseData(file)
	if err != nil || !strings.Contains(heap.String(), "shop::NewOrder") || !strings.Contains(heap.String(), "workload.cc") {
		return fmt.Sprintf("got %v: %v", heap, err)
	}
	return ""
}

func TestARealHeapCanBeSavedAndPulledAsAProfile(t *testing.T) {
	t.Parallel()
	started := startUnderOakum(t, "--metrics-addr", "127.0.0.1:0", compile(t, "testdata/workload.cc"), "leak")
	url := strings.TrimSuffix(metricsURL(t, started), "/metrics") + "/debug/pprof/heap"
	path := filepath.Join(t.TempDir(), "heap.pb.gz")
	eventually(t, func() string {
		if got := runOakum(t, "profile", started.pid, "-o", path); got.Status != 0 {
			return got.Stderr
		}
		return complainUnlessItNamesTheLeak(os.ReadFile(path))
	})
	eventually(t, func() string {
		body, err := scrapeURL(url)
		return complainUnlessItNamesTheLeak([]byte(body), err)
	})
	eventually(t, func() string {
		body, err := scrapeURL(url + "?lifetimes=true")
		if heap, _ := profile.ParseData([]byte(body)); heap == nil || !strings.Contains(heap.String(), "lifetime:") {
			return fmt.Sprintf("got %v: %v", heap, err)
		}
		return ""
	})
}

func TestASidecarRefusesToServeTheAPI(t *testing.T) {
	if got := runOakum(t, "agent", "--sidecar", "--api-addr", "127.0.0.1:0"); got.Status != 1 || !strings.Contains(got.Stderr, "serves no API") {
		t.Errorf("got %+v", got)
	}
}
