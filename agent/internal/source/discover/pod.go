// Package discover finds a node's pods, their containers' processes, and the
// position of the kill switch. It reads no stats.
// Imports: abi, injector/contract, source/executable.
package discover

import (
	"slices"
	"strings"
	"time"

	"oakum.io/oakum/injector/contract"
)

// Pod is what the agent needs of a pod. A change gives a new Pod.
type Pod struct {
	UID, Namespace, Name string
	// CgroupUID is the kubelet's, which for a static pod is not the API server's.
	CgroupUID string
	Workload  Workload
	Created   time.Time // zero in a sidecar
	// StatsVolume is where the agent sees the pod's stats volume; empty if the pod has none.
	StatsVolume string
	KillSwitch  Switch
	Containers  []Container
	// Deleting is true once someone has asked for the pod to be deleted.
	Deleting bool
}

// Container is any that has yet to finish its work.
type Container struct {
	Name    string
	Skipped contract.SkipReason // empty unless the injector passed it over
	// Unrecorded is true if the injector never saw it, as in a pod that did not opt in.
	Unrecorded bool
	Init       bool
	LimitBytes uint64 // of memory; 0 if there is none, and in a sidecar
	Life       Life
	ID         string    // the runtime's, without its scheme; empty unless Life is Running
	Started    time.Time // zero unless Life is Running
	// Ended is the container's last run that is over; nil if there is none, and always in a sidecar.
	Ended *Termination
}

// Injected reports whether the container was given the allocator.
func (c Container) Injected() bool { return c.Skipped == "" && !c.Unrecorded }

// Container is the zero value if the pod has none of that name.
func (p *Pod) Container(name string) Container {
	if position := slices.IndexFunc(p.Containers, func(c Container) bool { return c.Name == name }); position >= 0 {
		return p.Containers[position]
	}
	return Container{}
}

// OptedIn reports whether the injector has seen the pod.
func (p *Pod) OptedIn() bool {
	return slices.ContainsFunc(p.Containers, func(c Container) bool { return !c.Unrecorded })
}

// Termination is the kubelet's account of one run of a container. Its times may be zero.
type Termination struct {
	ID, Reason        string
	ExitCode          int32
	Started, Finished time.Time
	First             bool // no run of the container came before it
}

// Life says whether a container runs.
type Life int

// A sidecar cannot see whether its neighbours run.
const (
	LifeUnknown Life = iota
	Running
	NotRunning
)

// Switch is a position of the kill switch.
type Switch int

// The order matters: of two switches, the greater one rules.
const (
	Off       Switch = iota
	Undecided        // not read yet, or neither yes nor no: containers stay as they are
	On
)

func readSwitch(settings map[string]string, key string) Switch {
	if strings.TrimSpace(settings[key]) == "" {
		return Off
	}
	switch on, ok := contract.ParseSwitch(settings[key]); {
	case !ok:
		return Undecided
	case on:
		return On
	}
	return Off
}
