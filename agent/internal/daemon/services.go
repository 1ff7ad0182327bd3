package daemon

import (
	"errors"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/source/cgroup"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/source/goheap"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

// services is what the agent's loops share.
type services struct {
	Config
	health   *health
	store    *history.Store
	cgroups  *cgroup.Tree // nil if none are read
	goBudget *goheap.Budget
	findings findings
	readings feed[struct{}]
}

func newServices(config Config) *services {
	if config.Namer == nil {
		config.Namer = isolated.New(isolated.Config{Proc: string(config.Proc), Log: config.Log})
	}
	s := &services{Config: config, health: newHealth(config.Version), goBudget: &goheap.Budget{Bytes: goBudgetBytes}}
	if config.CgroupDir != "" {
		s.cgroups = cgroup.NewTree(config.CgroupDir)
	}
	var err error
	state := history.Config{Directory: config.StateDir, LimitBytes: config.StateLimitBytes, Refused: s.stateFailed}
	if s.store, err = history.Open(state); err != nil {
		// Metrics and the kill switch matter more than what outlasts the agent.
		s.stateFailed(err)
		state.Directory = ""
		s.store, _ = history.Open(state)
	}
	s.health.watchState(s.store)
	s.health.registry.MustRegister(config.Namer)
	return s
}

var stateFailures = []string{"write", "corrupt", "newer_version"}

func (s *services) stateFailed(err error) {
	reason := "write"
	switch {
	case errors.Is(err, history.ErrCorrupt):
		reason = "corrupt"
	case errors.Is(err, history.ErrNewerVersion):
		reason = "newer_version"
	}
	s.health.stateErrors.WithLabelValues(reason).Inc()
	s.Log.Warn("cannot use some of the agent's state", "error", err)
}

func keyOf(pod *discover.Pod, container string) agentv1.Key {
	return agentv1.Key{Namespace: pod.Namespace, Pod: pod.Name, Container: container}
}

func (s *services) identify(pod *discover.Pod, container, containerID string, state state) *agentv1.Container {
	return &agentv1.Container{
		Namespace: pod.Namespace, Pod: pod.Name, Container: container, PodUid: podUID(pod), ContainerId: containerID,
		Workload: pod.Workload.Name, WorkloadKind: pod.Workload.Kind, Node: s.Node, State: state.name, Reason: state.reason,
		InitContainer: pod.Container(container).Init,
	}
}

// A sidecar is not told its pod's UID, and goes by the name instead.
func podUID(pod *discover.Pod) string {
	if pod.UID == pod.Name {
		return ""
	}
	return pod.UID
}
