package local

import (
	"errors"

	"github.com/spf13/pflag"

	"oakum.io/oakum/agent/internal/daemon"
	"oakum.io/oakum/agent/internal/source/trace"
)

// traceFlags are about bpftrace.
type traceFlags struct{ bpftrace, cgroupDir string }

func (f *traceFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.bpftrace, "bpftrace", "", "the `PROGRAM` that traces page faults, OOM kills and growth (default: no tracing)")
	flags.StringVar(&f.cgroupDir, "cgroup-dir", "/sys/fs/cgroup", "for --bpftrace: where the node's whole cgroup tree is mounted")
}

// apply adds a Tracer even if tracing is off, so that a metric and the trace command say so.
func (f *traceFlags) apply(config *daemon.Config, sidecar bool) (*trace.Tracer, error) {
	if sidecar && f.bpftrace != "" {
		return nil, errors.New("--bpftrace traces a whole node, and cannot go with --sidecar")
	}
	tracer := trace.New(trace.Config{
		Bpftrace: f.bpftrace, Cgroups: f.cgroupDir, BTF: "/sys/kernel/btf/vmlinux", Proc: string(config.Proc), Namer: config.Namer,
	})
	config.AddOns = append(config.AddOns, tracer.Run)
	return tracer, nil
}
