package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/export/metrics"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/goheap"
	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	requestTimeout       = 10 * time.Second
	idleTimeout          = 5 * time.Minute
	maxConcurrentScrapes = 8
)

var serverHelper = Helper{"internal-metrics-server", 2, serveMetrics}

// StartServer leaves behind a process that serves this one's metrics.
func StartServer(address string) (net.Addr, error) {
	listener, err := net.Listen("tcp", strings.TrimSpace(address))
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	if err := serverHelper.startListening(listener); err != nil {
		return nil, fmt.Errorf("starting the metrics server: %w", err)
	}
	return listener.Addr(), nil
}

func serveMetrics(command process.PID, _ []string) error {
	listener, err := net.FileListener(handedFile())
	if err != nil {
		return err
	}
	family := process.NewFamily(command)
	// The metrics have names of their own, since they must never wait for DWARF.
	scraped, profiled := &familyReader{family: family}, &familyReader{family: family, options: symbolize.Options{DebugInfo: true}}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(nil, scraped.groups))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes}))
	routes.HandleFunc("GET /debug/pprof/heap", profiled.serveProfile)
	routes.HandleFunc("GET /debug/pprof/allocs", profiled.serveProfile)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: requestTimeout, IdleTimeout: idleTimeout}
	context.AfterFunc(whileAlive(command), func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// A familyReader reads a command and its descendants.
type familyReader struct {
	family  *process.Family
	options symbolize.Options

	mutex   sync.Mutex // held while a Namer is in use
	namers  map[string]symbolize.Namer
	goHeaps *goheap.Group
}

func (r *familyReader) read(visit func(report.Process, symbolize.Namer)) error {
	members, err := r.family.Members()
	if err != nil {
		return err
	}
	known := r.namers
	r.namers = map[string]symbolize.Namer{}
	withSegment := map[int]bool{}
	for _, member := range members {
		switch snapshot, err := member.PID.Snapshot(); {
		case err == nil:
			p := report.NewProcess(fmt.Sprint(member), int(member.PID), snapshot)
			if r.namers[p.ID] = known[p.ID]; known[p.ID] == nil {
				r.namers[p.ID] = member.PID.Namer(r.options)
			}
			visit(p, r.namers[p.ID])
			withSegment[p.PID] = true
		case !errors.Is(err, process.ErrNoSegment):
			visit(report.Process{ID: fmt.Sprint(member)}, nil)
		}
	}
	if r.goHeaps == nil {
		r.goHeaps = process.NewGoGroup(goheap.Detail{Sites: abi.MaxSites, ByStack: r.options.DebugInfo})
	}
	_, _ = r.family.FollowGo(r.goHeaps) // One that may not be read is left out.
	for _, reading := range r.goHeaps.Read() {
		if withSegment[reading.PID] {
			reading = reading.BesideSegment()
		}
		visit(report.NewProcess(reading.Name(), reading.PID, reading.Snapshot), process.PID(reading.PID).Namer(r.options))
	}
	return nil
}

func (r *familyReader) groups() []metrics.Group {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	subject := &report.Subject{Detail: report.Brief}
	if r.read(subject.Add) != nil {
		return nil
	}
	return []metrics.Group{{Report: report.Build(&agentv1.Container{}, subject, time.Now())}}
}

func (r *familyReader) serveProfile(response http.ResponseWriter, request *http.Request) {
	var heaps []pprof.Process
	r.mutex.Lock()
	err := r.read(func(p report.Process, names symbolize.Namer) {
		if p.Snapshot == nil {
			return
		}
		if pprof.AsksForLifetimes(request.URL.Query()) {
			p.Snapshot.Survey = process.PID(p.PID).Survey()
		}
		heaps = append(heaps, pprof.Named(p.Snapshot, names))
	})
	r.mutex.Unlock()
	if err != nil {
		http.Error(response, err.Error(), http.StatusInternalServerError)
		return
	}
	var file bytes.Buffer
	_ = pprof.Write(&file, heaps...)
	pprof.Answer(response, request, file.Bytes())
}
