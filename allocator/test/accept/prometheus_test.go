//go:build accept

package accept

import (
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

func TestPrometheusSeesTheLeakAndWhyTheFootprintIsFlat(t *testing.T) {
	t.Parallel()
	target := flatLevel(t, "")
	metrics := freeAddress(t)
	// "oakum run" preloads the library itself.
	w := start(t, launch{glibc: true, through: []string{
		program("oakum"), "run", "--metrics-addr", metrics,
		"--memory-target", strconv.FormatInt(int64(target), 10), "--",
	}})
	query := startPrometheus(t, metrics)
	began := time.Now()
	w.ask("leak", 4*gib, leakRate)

	for _, c := range []struct {
		query       string
		least, most float64
	}{
		{`up`, 1, 1},
		{`oakum_spill_processes{state="ready"}`, 1, 1},
		{`oakum_spilled_bytes`, 256 * mib, math.Inf(1)},
		{`oakum_leak_site_growth_bytes_per_second{site=~".*LeakSite.*"} / RATE`, 0.9, 1.1},
		{`deriv(oakum_live_bytes[10s]) / RATE`, 0.8, 1.2},
		{`rate(oakum_evicted_bytes_total[10s]) / RATE`, 0.5, 1.5},
		{`max_over_time(oakum_footprint_bytes[5m])`, hotSet, float64(target)},
		{`oakum_leak_sites`, 1, 1},
	} {
		var value float64
		eventually(t, patience/2, func() (err error) {
			trueRate := float64(w.ask("leaked")) / time.Since(began).Seconds()
			value, err = query(strings.ReplaceAll(c.query, "RATE", fmt.Sprint(trueRate)))
			if err == nil && (value < c.least || value > c.most) {
				err = fmt.Errorf("%s is %g, not from %g to %g", c.query, value, c.least, c.most)
			}
			return err
		})
		t.Logf("%s = %.4g (target: %.4g to %.4g)", c.query, value, c.least, c.most)
	}
}

// startPrometheus scrapes an address, and returns a function for queries that give one number.
func startPrometheus(t *testing.T, scrape string) func(string) (float64, error) {
	t.Helper()
	directory, address := t.TempDir(), freeAddress(t)
	config := filepath.Join(directory, "prometheus.yml")
	must(t, os.WriteFile(config, fmt.Appendf(nil,
		`scrape_configs: [{job_name: oakum, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]`, scrape), 0o600))
	server := exec.CommandContext(t.Context(), "prometheus", "--log.level=warn", "--config.file="+config,
		"--storage.tsdb.path="+directory, "--web.listen-address="+address)
	server.Stderr = t.Output()
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	client, err := api.NewClient(api.Config{Address: "http://" + address})
	must(t, err)
	return func(query string) (float64, error) {
		result, _, err := promv1.NewAPI(client).Query(t.Context(), query, time.Now())
		if err != nil {
			return 0, err
		}
		if vector, ok := result.(model.Vector); ok && len(vector) == 1 {
			return float64(vector[0].Value), nil
		}
		return 0, fmt.Errorf("%s gives %q, not one number", query, result)
	}
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}
