// Package discover finds the pods that the injector has seen, their containers' processes, and the
// position of the kill switch. It depends on program, the injector's contract and client-go, and
// reads no stats.
package discover

import (
	"strings"

	"oakum.io/oakum/injector/contract"
)

// Pod is what the agent needs of a pod that opted in. A change gives a new Pod.
type Pod struct {
	UID, Namespace, Name string
	Workload             Workload
	// StatsVolume is where the agent sees the pod's stats volume; empty if the pod has none.
	StatsVolume string
	KillSwitch  Switch
	Containers  []Container
}

// Container is one that the injector either injected or skipped.
type Container struct {
	Name    string
	Skipped contract.SkipReason // empty if it was injected
	Life    Life
	ID      string // the runtime's, without its scheme; empty unless Life is Running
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
