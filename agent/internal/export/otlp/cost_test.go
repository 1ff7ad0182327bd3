package otlp

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"oakum.io/oakum/agent/test/nodetest"
)

// BenchmarkExportCost runs four agents side by side on one node, with default settings and a scrape
// every 30 seconds. It ignores b.N.
func BenchmarkExportCost(b *testing.B) {
	const containers, containersPerPod, targetMiB, scrapes, scrapePeriod = 250, 2, 64, 6, 30 * time.Second
	m := startMachine(b)
	for i := range containers / containersPerPod {
		pod := nodetest.InjectedPod(m.name, fmt.Sprint("web-", i), "app", "worker")
		m.Run(b, pod)
		for _, container := range pod.Spec.Containers {
			nodetest.Hold(b, filepath.Join(nodetest.StatsDir(m.podsDir, pod, container.Name), "1-1.oakum"), nodetest.Segment(mebibyte))
		}
	}
	hanging := nodetest.FreeAddress(b)
	serve(b, hanging, hang)
	agents := map[string]agent{"off": m.startAgent(b, "OTEL_SDK_DISABLED=true"), "hanging": m.startAgent(b, to(protocolGRPC, hanging))}
	var collectors []*collector
	for _, protocol := range []string{protocolGRPC, protocolHTTP} {
		address := nodetest.FreeAddress(b)
		collectors = append(collectors, startCollector(b, protocol, address, ""))
		agents[protocol[:4]] = m.startAgent(b, to(protocol, address))
	}

	scrapeAll := func() {
		for _, a := range agents {
			a.awaitScrape(b, "\noakum_live_bytes{", containers)
		}
	}
	scrapeAll()
	started, before := time.Now(), map[string]float64{}
	for name, a := range agents {
		before[name], _ = usage(b, a.pid)
	}
	for i := range scrapes {
		time.Sleep(time.Until(started.Add(time.Duration(i+1) * scrapePeriod)))
		scrapeAll()
	}
	b.ReportMetric(0, "ns/op")
	for name, a := range agents {
		cpuSeconds, peakMiB := usage(b, a.pid)
		b.ReportMetric(100*(cpuSeconds-before[name])/time.Since(started).Seconds(), name+"-%core")
		b.ReportMetric(peakMiB, name+"-peak-MiB")
		if peakMiB >= targetMiB {
			b.Errorf("%s: %.1f MiB; the target is %d", name, peakMiB, targetMiB)
		}
	}
	for _, collector := range collectors {
		collector.awaitPoint(b, "oakum_live_bytes", "web-0")
	}
}

func usage(b *testing.B, pid int) (cpuSeconds, peakMiB float64) {
	process, err := procfs.NewProc(pid)
	must(b, err)
	stat, err := process.Stat()
	must(b, err)
	status, err := process.NewStatus()
	must(b, err)
	return stat.CPUTime(), float64(status.VmHWM) / mebibyte
}
