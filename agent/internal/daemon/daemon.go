// Package daemon is the node agent: it reads the cgroups and stats of the pods that discover finds, delivers the kill
// switch to them, keeps the last reports of the dead, and serves metrics and its add-ons.
//
// Reading, sampling cgroups, the kill switch and scrapes are loops that never wait for each other, and none
// waits long for one pod. With a model, predicting lifetimes is another.
// Imports: abi, analyze, analyze/lifetime, api/v1, daemon/addon, daemon/history, export/metrics,
// export/pprof, injector/contract, report, report/usage, source/cgroup, source/discover, source/goheap, source/process, source/scan,
// source/statsdir, symbolize, symbolize/isolated.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

// PodSource is discover.Node or discover.Sidecar.
type PodSource interface {
	Start(context.Context, discover.Events) error
	Pods() []*discover.Pod
}

// FleetSource is discover.Fleet.
type FleetSource interface {
	Start(context.Context, discover.Events)
	Switch() discover.Switch
}

// Config is all that an agent needs.
type Config struct {
	Pods     PodSource
	Fleet    FleetSource    // nil if there is no fleet-wide kill switch
	Cluster  rest.Interface // of the core API group; nil in a sidecar
	Proc     discover.Proc
	Interval time.Duration
	Version  string
	Log      *slog.Logger
	AddOns   []addon.Func

	Node            string          // its name, if known
	Namer           *isolated.Namer // made if nil; the daemon runs it
	CgroupDir       string          // where the node's cgroups are mounted; empty to read none
	StateDir        string          // empty to keep last reports in memory only
	StateLimitBytes int64           // 0 for the default
	ModelPath       string          // empty to predict no lifetimes
}

type agent struct {
	*services
	reader     *reader
	killSwitch *killSwitch
	// started is set once the sources may be asked.
	started atomic.Bool
}

// Run serves on listener until ctx ends.
func Run(ctx context.Context, config Config, listener net.Listener) error {
	shared := newServices(config)
	a := &agent{services: shared, reader: newReader(shared), killSwitch: newKillSwitch(config, shared.health)}
	ctx, stop := context.WithCancelCause(ctx)
	server := a.newServer()
	var tasks sync.WaitGroup
	tasks.Go(func() { stop(fmt.Errorf("serving metrics: %w", server.Serve(listener))) })
	tasks.Go(func() { a.Namer.Run(ctx) })
	for _, addOn := range a.AddOns {
		tasks.Go(func() {
			if err := addOn(ctx, addon.Host{Source: source{a}, Registry: a.health.registry, Log: a.Log}); err != nil {
				stop(err)
			}
		})
	}

	changed := func() {
		a.killSwitch.wake()
		a.reader.wake()
	}
	events := discover.Events{Changed: changed, Finished: a.reader.podFinished, Failed: a.sourceFailed}
	if err := a.Pods.Start(ctx, events); err != nil {
		stop(err)
	} else {
		if a.Fleet != nil {
			a.Fleet.Start(ctx, events)
		}
		a.started.Store(true)
		a.Log.Info("watching pods", "pods", len(a.Pods.Pods()), "metrics", listener.Addr().String())
		tasks.Go(func() { a.reader.run(ctx) })
		tasks.Go(func() { a.killSwitch.run(ctx) })
		tasks.Go(func() { a.keepTrails(ctx) })
		if a.cgroups != nil {
			tasks.Go(func() { a.reader.sample(ctx) })
		}
		if a.ModelPath != "" {
			tasks.Go(func() { newPredictor(a).run(ctx) })
		}
	}

	<-ctx.Done()
	_ = server.Close()
	tasks.Wait()
	a.reader.postmortems.finish()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (a *agent) sourceFailed(resource string, err error) {
	a.health.watchErrors.WithLabelValues(resource).Inc()
	a.Log.Warn("cannot follow changes; will retry", "resource", resource, "error", err)
}

func (a *agent) pods() []*discover.Pod {
	if !a.started.Load() {
		return nil
	}
	return a.Pods.Pods()
}
