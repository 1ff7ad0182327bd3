// Package discover finds the pods that the injector has seen, their containers' processes, and the
// position of the kill switch. It reads no stats.
// Imports: abi, injector/contract, source/executable.
package discover

import (
	"strings"
	"time"

	"oakum.io/oakum/injector/contract"
)

// Pod is what the agent needs of a pod that opted in. A change gives a new Pod.
type Pod struct {
	UID, Namespace, Name string
	Workload             Workload
	Created              time.Time // zero in a sidecar
	// StatsVolume is where the agent sees the pod's stats volume; empty if the pod has none.
	StatsVolume string
	KillSwitch  Switch
	Containers  []Container
	// Deleting is true once someone has asked for the pod to be deleted.
	Deleting bool
}

// Container is one that the injector either injected or skipped.
type Container struct {
	Name    string
	Skipped contract.SkipReason // empty if it was injected
	Life    Life
	ID      string    // the runtime's, without its scheme; empty unless Life is Running
	Started time.Time // zero unless Life is Running
	// Ended is the container's last run that is over; nil if there is none, and always in a sidecar.
	Ended *Termination
}

// Termination is the kubelet's account of one run of a container. Its times may be zero.
type Termination struct {
	ID, Reason        string
	ExitCode          int32
	Started, Finished time.Time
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
