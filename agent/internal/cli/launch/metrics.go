package launch

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"oakum.io/oakum/agent/internal/export/metrics"
	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	requestTimeout       = 10 * time.Second
	idleTimeout          = 5 * time.Minute
	maxConcurrentScrapes = 8
)

func serveMetrics(listener net.Listener, family *process.Family) error {
	source := &familySource{family: family}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(nil, source.groups))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes}))
	heaps := &familyHeaps{family: family}
	routes.Handle("GET /debug/pprof/heap", heaps)
	routes.Handle("GET /debug/pprof/allocs", heaps)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: requestTimeout, IdleTimeout: idleTimeout}
	go func() {
		family.WaitForFounder()
		_ = server.Close()
	}()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// A familySource presents a command and its descendants as one group.
type familySource struct {
	family      *process.Family
	symbolizers map[string]*symbolize.Symbolizer
}

func (s *familySource) groups() []metrics.Group {
	members, err := s.family.Members()
	if err != nil {
		return nil
	}
	var group metrics.Group
	symbolizers := map[string]*symbolize.Symbolizer{}
	for _, member := range members {
		snapshot, err := member.PID.Snapshot()
		if errors.Is(err, process.ErrNoSegment) {
			continue
		}
		if err != nil {
			group.Processes = append(group.Processes, metrics.Process{ID: fmt.Sprint(member)})
			continue
		}
		// An exec keeps the identity, but starts a new segment.
		id := fmt.Sprint(member, snapshot.Header.StartedUnixMs)
		names := s.symbolizers[id]
		if names == nil {
			names = symbolize.New(member.PID.Path("root"), symbolize.Options{Executable: member.PID.Path("exe")})
		}
		symbolizers[id] = names
		reading := metrics.Summarize(snapshot, func(stack []uint64) string { return names.Label(snapshot.Mappings, stack) })
		group.Processes = append(group.Processes, metrics.Process{ID: id, Reading: reading})
	}
	s.symbolizers = symbolizers
	return []metrics.Group{group}
}
