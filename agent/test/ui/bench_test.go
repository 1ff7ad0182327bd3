package ui

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"oakum.io/oakum/agent/test/nodetest"
)

const (
	benchSites = 100_000
	openTarget = 2 * time.Second
)

// BenchmarkOpen times a running browser with a blank tab until it has painted the view. A served page is
// timed from before the command starts, and a saved one from its file. The median must meet the target.
func BenchmarkOpen(b *testing.B) {
	profile, content := profileFile(b, benchSites)
	saved := filepath.Join(b.TempDir(), "page.html")
	nodetest.Must(b, oakumUI(b, profile, "-o", saved).Run())
	b.Logf("%d sites in %d MiB", benchSites, len(content)>>20)
	served := func(b *testing.B) string { return startUI(b, profile) }
	for _, run := range []struct {
		name, view, painted string
		start               func(*testing.B) string
	}{
		{"served", "overview", ".timeline svg", served},
		{"served", "flame", ".flame g", served},
		{"served", "sites", siteNames, served},
		{"saved", "overview", ".timeline svg", func(*testing.B) string { return "file://" + saved }},
	} {
		b.Run(run.name+"/"+run.view, func(b *testing.B) {
			var times, commandTimes []time.Duration
			for b.Loop() {
				page := newTab(b)
				started := time.Now()
				url := run.start(b)
				commandTimes = append(commandTimes, time.Since(started))
				page.do(chromedp.Navigate(url + "#view=" + run.view))
				evaluate[bool](page, `(async () => {
					while (!document.querySelector("`+run.painted+`")) await new Promise(requestAnimationFrame);
					return true })()`)
				page.settle()
				times = append(times, time.Since(started))
				nodetest.Must(b, chromedp.Cancel(page.ctx))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times).Seconds(), "s-to-paint")
			b.ReportMetric(openTarget.Seconds(), "s-to-paint-target")
			b.ReportMetric(median(commandTimes).Seconds(), "s-to-listen")
			if median(times) >= openTarget {
				b.Errorf("opening took %v, of which %v to listen; the target is %v", median(times), median(commandTimes), openTarget)
			}
		})
	}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
