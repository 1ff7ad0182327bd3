// Package events tells of leaks in Kubernetes Events on the pods that have them.
// Imports: api/v1, daemon/addon, export/notice.
package events

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
)

const (
	// What a whole node may write.
	nodeBurst  = 20
	nodePeriod = 5 * time.Second

	resultSent    = "sent"
	resultLimited = "limited"
	resultFailed  = "failed"
)

// AddOn writes Events through a client of the core API group. With a nil client it writes none.
func AddOn(client rest.Interface) addon.Func {
	return func(ctx context.Context, host addon.Host) error {
		a := newAnnouncer(client, host.Registry, host.Log)
		if client == nil {
			return nil
		}
		for range host.Source.Readings(ctx) {
			news, err := host.Source.WithoutFormer(ctx, slices.DeleteFunc(slices.Clone(host.Source.Summaries()), func(summary *agentv1.Container) bool {
				_, worthTelling := subjectOf(summary, time.Now())
				return !worthTelling
			}))
			if err != nil {
				a.warnings.Do(func() { a.log.Warn("cannot write an Event; will retry", "error", err) })
			}
			a.announce(ctx, news, time.Now())
		}
		return nil
	}
}

type announcer struct {
	client   rest.Interface
	log      *slog.Logger
	schedule schedule
	budget   *rate.Limiter
	warnings rate.Sometimes
	results  *prometheus.CounterVec
}

func newAnnouncer(client rest.Interface, registry prometheus.Registerer, log *slog.Logger) *announcer {
	results := addon.Counters(registry, "oakum_agent_events_total",
		"Attempts to write a Kubernetes Event. Those limited or failed are made again later.", "result", resultSent, resultLimited, resultFailed)
	return &announcer{
		client: client, log: log, schedule: schedule{}, results: results,
		budget: rate.NewLimiter(rate.Every(nodePeriod), nodeBurst), warnings: rate.Sometimes{Interval: time.Minute},
	}
}

func (a *announcer) announce(ctx context.Context, summaries []*agentv1.Container, now time.Time) {
	for _, t := range a.schedule.due(summaries, now) {
		if !a.budget.AllowN(now, 1) {
			a.results.WithLabelValues(resultLimited).Inc()
			continue
		}
		err := write(ctx, a.client, t, now)
		if ctx.Err() != nil {
			return
		}
		t.record(now, err == nil)
		if err == nil {
			a.results.WithLabelValues(resultSent).Inc()
			continue
		}
		a.results.WithLabelValues(resultFailed).Inc()
		a.warnings.Do(func() {
			a.log.Warn("cannot write an Event; will retry", "container", t.summary.Key().String(), "error", err)
		})
	}
}
