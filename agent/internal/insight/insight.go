// Package insight is what the agent knows of a node's containers, as plain values, and the seam
// between the daemon that gathers them and the add-ons that serve them. It depends on analyze and
// report for their types, and on the Prometheus client.
//
// Commands, paths and symbols come from pods, and may hold any bytes. Nothing that a Source returns
// may be changed, since other callers share it.
package insight

import (
	"time"

	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/report"
)

// Key names a container as kubectl does. Restarts keep it.
type Key struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
}

func (k Key) String() string { return k.Namespace + "/" + k.Pod + "/" + k.Container }

// Summary is one container at one reading, with its processes summed.
type Summary struct {
	Key
	PodUID       string `json:"pod_uid"`      // empty in a sidecar
	ContainerID  string `json:"container_id"` // without the runtime's scheme; empty if unknown
	Workload     string `json:"workload"`
	WorkloadKind string `json:"workload_kind"`
	Node         string `json:"node"`

	// State and Reason are the labels of oakum_container_state; for a dead container, StateEnded and
	// Ended.Reason.
	State  string  `json:"state"`
	Reason string  `json:"reason"`
	Ended  *Ending `json:"ended,omitempty"` // nil while it lives

	// Processes counts those with stats. While it is 0, all that follows is zero and means "unknown".
	Processes      int              `json:"processes"`
	Taken          time.Time        `json:"taken"`
	LiveBytes      uint64           `json:"live_bytes"`
	FootprintBytes uint64           `json:"footprint_bytes"`
	StaleBytes     uint64           `json:"stale_bytes"` // in RAM or not, unlike Memory.StaleBytes
	SpilledBytes   uint64           `json:"spilled_bytes"`
	Memory         analyze.Split    `json:"memory"`
	Forecast       analyze.Forecast `json:"forecast"`
	Leaks          LeakTotals       `json:"leaks"`
}

// StateEnded is the State of a dead container.
const StateEnded = "ended"

// Ending is how a container died.
type Ending struct {
	At time.Time `json:"at"`
	// Reason is the kubelet's, such as OOMKilled, Error or Completed, or else one of the agent's.
	Reason   string `json:"reason"`
	ExitCode *int32 `json:"exit_code,omitempty"` // nil if unknown
}

// Reasons for an Ending. The last two are the agent's own.
const (
	EndedOOMKilled  = "OOMKilled"
	EndedPodDeleted = "PodDeleted"
	EndedUnknown    = "Unknown"
)

// LeakTotals sums a container's leaking sites.
type LeakTotals struct {
	Sites                int     `json:"sites"`
	LiveBytes            uint64  `json:"live_bytes"`
	GrowthBytesPerSecond float64 `json:"growth_bytes_per_second"`
	WorstSite            string  `json:"worst_site"` // as in the site label; empty until it is named
}

// Report is all that is known of one container.
type Report struct {
	Summary Summary `json:"summary"`
	// Stats sums the processes, and has the pid and command of the largest. It is never nil.
	Stats *report.Stats `json:"stats"`
	// Leaks is never nil. Its Notes are repeated in Notes.
	Leaks   *report.Leaks `json:"leaks"`
	Notes   []string      `json:"notes"`
	History []Point       `json:"history"` // oldest first; the older, the further apart
}

// Point is one moment of a container's history.
type Point struct {
	At           time.Time `json:"at"`
	TotalBytes   uint64    `json:"total_bytes"` // as in Summary.Memory
	LiveBytes    uint64    `json:"live_bytes"`
	StaleBytes   uint64    `json:"stale_bytes"`
	SpilledBytes uint64    `json:"spilled_bytes"`
}

// Finding is news of one leaking site. Only a container's few worst sites are announced.
type Finding struct {
	// Over is false when the site is first found to leak. It is true when the site no longer leaks, or
	// its container has died, which Container.Ended then says.
	Over      bool
	Container Summary
	Label     string // the site in one line, as in the site label
	Site      report.Site
}

// Processes is what runs in a container, with or without the allocator.
type Processes struct {
	PIDs []int // in the agent's PID namespace
	// Cgroup is the first one's cgroup v2 path, as /proc/PID/cgroup gives it to the agent; it is relative
	// to the agent's cgroup namespace, and empty under cgroup v1.
	Cgroup string
}
