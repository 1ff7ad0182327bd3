package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"oakum.io/oakum/agent/internal/analyze/lifetime"
	"oakum.io/oakum/agent/internal/client/kube"
	"oakum.io/oakum/agent/internal/daemon"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/export/events"
	"oakum.io/oakum/agent/internal/export/otlp"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/trace"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
	"oakum.io/oakum/injector/contract"
)

const (
	shortestAgentInterval = 100 * time.Millisecond
	// The agent's work is sequential, and every further processor costs the Go runtime memory.
	agentProcessors = 2
	// Its heap grows by this share between collections. Go's default would double it.
	agentGCPercent = 50
)

type agentFlags struct {
	version string

	metricsAddr, killSwitchConfigMap, kubeconfig, logLevel string
	interval                                               contract.Duration

	nodeName, kubeletPodsDir string

	sidecar                     bool
	statsDir, podInfoDir, owner string

	stateDir, stateLimit, model string
	modelOptional, events       bool
	eraseOnUninstall            bool
	trace                       trace.Config
	api                         apiFlags
}

func newAgentCommand(version string) *cobra.Command {
	f := agentFlags{version: version, interval: contract.Duration{Duration: 10 * time.Second}}
	command := &cobra.Command{
		Use:   "agent",
		Short: "Serve the metrics of a node's pods, or of one pod, and deliver the kill switch",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return f.run(command.Context()) },
	}
	flags := command.Flags()
	flags.StringVar(&f.metricsAddr, "metrics-addr", ":9791", "`HOST:PORT` of /metrics, /healthz and /readyz")
	flags.Var(&f.interval, "interval", "how often pods' statistics are read")
	flags.StringVar(&f.killSwitchConfigMap, "kill-switch-configmap", "", "`NAMESPACE/NAME` of the fleet's kill switch")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "`FILE` to use instead of the pod's service account")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&f.nodeName, "node-name", os.Getenv("NODE_NAME"), "the node whose pods are watched; by default $NODE_NAME")
	flags.StringVar(&f.kubeletPodsDir, "kubelet-pods-dir", "/var/lib/kubelet/pods", "where the kubelet's pods directory is mounted")
	flags.BoolVar(&f.sidecar, "sidecar", false, "watch one pod, from inside it")
	flags.StringVar(&f.statsDir, "stats-dir", "", "sidecar: where the whole stats volume is mounted")
	flags.StringVar(&f.podInfoDir, "pod-info-dir", "", "sidecar: where the downward API volume is mounted")
	flags.StringVar(&f.owner, "owner", "", "sidecar: `KIND/NAME` of the pod's controller")
	flags.StringVar(&f.stateDir, "state-dir", "", "`DIRECTORY` for dead containers' reports and for history (default: memory, until the agent ends)")
	flags.StringVar(&f.stateLimit, "state-limit", "64Mi", "the most to keep in --state-dir, a `SIZE`")
	flags.BoolVar(&f.eraseOnUninstall, "erase-state-on-uninstall", false, "erase it at exit if the kill switch's ConfigMap was just deleted")
	flags.BoolVar(&f.events, "events", true, "tell of leaks in Kubernetes Events on their pods; a sidecar never does")
	flags.StringVar(&f.trace.Bpftrace, "bpftrace", "", "the `PROGRAM` that traces page faults, OOM kills and growth (default: no tracing)")
	flags.StringVar(&f.trace.Cgroups, "cgroup-dir", "/sys/fs/cgroup", "where the node's whole cgroup tree is mounted")
	flags.StringVar(&f.api.grpcAddr, "api-addr", "", "`HOST:PORT` of the gRPC API (default none)")
	flags.StringVar(&f.api.profilesAddr, "profiles-addr", "", "`HOST:PORT` of /debug/pprof/heap, over HTTPS (default none)")
	flags.StringVar(&f.api.tlsDir, "api-tls-dir", "", "the `DIRECTORY` of tls.crt and tls.key for both (default a self-signed certificate)")
	flags.StringVar(&f.model, "model", "", "predict new sites' lifetimes with this `FILE` from 'oakum train'; read again when it changes")
	flags.BoolVar(&f.modelOptional, "model-optional", false, "start even if --model is missing or unusable, and wait for a good one")
	return command
}

func (f *agentFlags) run(ctx context.Context) error {
	config, err := f.config()
	if err != nil {
		return err
	}
	var eventsClient rest.Interface
	if f.events {
		eventsClient = config.Cluster
	}
	// OTLP has no flags, only OTEL_* variables.
	config.AddOns = append(config.AddOns, otlp.FromEnvironment(f.nodeName, f.version).Run, events.AddOn(eventsClient))
	runtime.GOMAXPROCS(min(agentProcessors, runtime.GOMAXPROCS(0)))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(agentGCPercent)
	}
	klog.SetSlogLogger(config.Log)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.metricsAddr)
	if err != nil {
		return fmt.Errorf("--metrics-addr: %w", err)
	}
	atEnd, err := f.watchForUninstall(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(daemon.Run(ctx, config, listener), atEnd())
}

func (f *agentFlags) config() (daemon.Config, error) {
	config := daemon.Config{Proc: "/proc", Interval: f.interval.Duration, Version: f.version, Node: f.nodeName, ModelPath: f.model}
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return config, fmt.Errorf("--log-level: %q is not debug, info, warn or error", f.logLevel)
	}
	config.Log = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	if f.interval.Duration < shortestAgentInterval {
		return config, fmt.Errorf("--interval: %s is less than %s", f.interval, shortestAgentInterval)
	}
	err := errors.Join(f.addState(&config), f.checkModel())
	if err != nil {
		return config, err
	}
	if f.sidecar && f.trace.Bpftrace != "" {
		return config, errors.New("--bpftrace traces a whole node, and cannot go with --sidecar")
	}
	// There is a Tracer even if tracing is off, so that a metric and the trace command say so.
	f.trace.BTF, f.trace.Proc, f.trace.Namer = "/sys/kernel/btf/vmlinux", string(config.Proc), config.Namer
	tracer := trace.New(f.trace)
	config.AddOns = append(config.AddOns, tracer.Run)
	if err := f.addAPI(&config, tracer); err != nil {
		return config, err
	}
	if f.sidecar {
		config.Pods, err = f.ownPod()
	} else {
		config.CgroupDir = f.trace.Cgroups
		err = f.watchNode(&config)
	}
	if err == nil && f.killSwitchConfigMap != "" {
		config.Fleet, err = f.fleet(config.Log)
	}
	return config, err
}

func (f *agentFlags) addState(config *daemon.Config) error {
	limit, err := contract.ParseSize(f.stateLimit)
	if err != nil || limit < history.LeastLimitBytes {
		return fmt.Errorf("--state-limit: %q is not a size of 1Mi or more, such as 64Mi or 100M", f.stateLimit)
	}
	if f.stateDir != "" {
		if err := needDirectory("--state-dir", f.stateDir); err != nil {
			return err
		}
	}
	debuginfod, err := symbolize.DebuginfodFromEnv()
	config.StateDir, config.StateLimitBytes = f.stateDir, int64(limit)
	config.Namer = isolated.New(isolated.Config{Proc: string(config.Proc), Log: config.Log, Debuginfod: debuginfod})
	return err
}

func (f *agentFlags) checkModel() error {
	if f.modelOptional && f.model == "" {
		return errors.New("--model-optional needs --model")
	}
	if f.modelOptional || f.model == "" {
		return nil
	}
	if _, err := lifetime.Load(f.model); err != nil {
		return fmt.Errorf("--model: %w", err)
	}
	return nil
}

func (f *agentFlags) ownPod() (daemon.PodSource, error) {
	if err := errors.Join(needDirectory("--stats-dir", f.statsDir), needDirectory("--pod-info-dir", f.podInfoDir)); err != nil {
		return nil, err
	}
	return discover.NewSidecar(f.podInfoDir, f.statsDir, f.owner)
}

func (f *agentFlags) watchNode(config *daemon.Config) error {
	if f.statsDir+f.podInfoDir+f.owner != "" {
		return errors.New("--stats-dir, --pod-info-dir and --owner need --sidecar")
	}
	if f.nodeName == "" {
		return errors.New("give --node-name or set NODE_NAME; inside an injected pod, give --sidecar")
	}
	if err := needDirectory("--kubelet-pods-dir", f.kubeletPodsDir); err != nil {
		return err
	}
	client, err := f.client()
	config.Pods, config.Cluster = discover.NewNode(client, f.nodeName, f.kubeletPodsDir), client
	return err
}

func (f *agentFlags) fleet(log *slog.Logger) (daemon.FleetSource, error) {
	name, err := discover.ParseConfigMapName(f.killSwitchConfigMap)
	if err != nil {
		return nil, fmt.Errorf("--kill-switch-configmap: %w", err)
	}
	client, err := f.client()
	if err == nil {
		return discover.NewFleet(client, name), nil
	}
	if f.sidecar {
		// Many pods mount no token, and a sidecar that fails would make its pod unready.
		log.Warn("this pod will not obey the fleet's kill switch", "error", err)
		err = nil
	}
	return nil, err
}

func (f *agentFlags) client() (*rest.RESTClient, error) {
	config, err := kube.ServiceConfig(f.kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = requestsPerSecond, requestBurst
	return kube.NewClient(config)
}

func needDirectory(flag, path string) error {
	if path == "" {
		return fmt.Errorf("%s is needed", flag)
	}
	status, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	if !status.IsDir() {
		return fmt.Errorf("%s: %s is not a directory", flag, path)
	}
	return nil
}
