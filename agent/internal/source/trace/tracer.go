// Package trace runs the agent's bpftrace programs, and turns their output into metrics and stacks.
// Imports: api/v1, daemon/addon, report, source/trace/bpftrace, symbolize/isolated, symbolize/unwind.
package trace

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

const (
	firstRetry = 10 * time.Second
	lastRetry  = 30 * time.Minute
)

// Config says where things are. With no Bpftrace, tracing is off.
type Config struct {
	Bpftrace string // the program's path
	Cgroups  string // where the node's cgroup v2 tree is mounted
	BTF      string // the kernel's type information
	Proc     string
	Namer    *isolated.Namer
}

// A state is a value of oakum_agent_tracing_state's label.
type state string

const (
	off          state = "off"
	starting     state = "starting"
	running      state = "running"
	notInstalled state = "not_installed"
	noPrivilege  state = "no_privilege"
	noBTF        state = "no_btf"
	noCgroups    state = "no_cgroups"
	failed       state = "failed"
)

var states = []state{off, starting, running, notInstalled, noPrivilege, noBTF, noCgroups, failed}

// An obstacle is why bpftrace cannot run.
type obstacle struct {
	state state
	cause error
}

func (o *obstacle) Error() string { return fmt.Sprintf("%s: %v", o.state, o.cause) }

var turnedOff = &obstacle{off, errors.New("install the chart with tracing.enabled=true")}

// Tracer runs one bpftrace for the node's faults and kills, and at most one more on demand.
type Tracer struct {
	config Config
	host   atomic.Pointer[addon.Host]
	state  atomic.Value // a state
	series series
	busy   atomic.Bool
	traces *prometheus.CounterVec
}

// New returns a Tracer that does nothing until it is Run.
func New(config Config) *Tracer {
	t := &Tracer{config: config}
	t.traces = addon.Counters(nil, "oakum_agent_growth_traces_total",
		"Requests to trace a container's growth, by result.", "result", "done", "failed", "busy")
	t.state.Store(starting)
	if config.Bpftrace == "" {
		t.state.Store(off)
	}
	return t
}

// Run is an addon.Func. Whatever keeps bpftrace from running is reported and tried again, and never
// stops the agent.
func (t *Tracer) Run(ctx context.Context, host addon.Host) error {
	t.host.Store(&host)
	if err := host.Registry.Register(collector{t}); err != nil || t.config.Bpftrace == "" {
		return err
	}
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		began := time.Now()
		err := t.watch(ctx, host.Source)
		if ctx.Err() != nil {
			return nil
		}
		if time.Since(began) > lastRetry {
			retry = firstRetry
		}
		stopped := &obstacle{failed, err}
		errors.As(err, &stopped)
		t.state.Store(stopped.state)
		host.Log.Warn("page faults and OOM kills are not being traced",
			"state", stopped.state, "error", stopped.cause, "retry", retry.String())
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retry):
		}
	}
}
