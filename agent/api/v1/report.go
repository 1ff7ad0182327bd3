package agentv1

import (
	"fmt"
	"strings"
	"time"
)

// StateEnded is the State of a dead Container.
const StateEnded = "ended"

// GoHeapsAreReadFor is how long a call of ReadGoHeaps lasts.
const GoHeapsAreReadFor = 15 * time.Minute

// Reasons for an Ending. The last two are the agent's own.
const (
	EndedOOMKilled  = "OOMKilled"
	EndedPodDeleted = "PodDeleted"
	EndedUnknown    = "Unknown"
)

// What a Memory adds up to.
const (
	BasisCgroup    = "cgroup"    // what the kernel charges to the cgroup, page cache included
	BasisFootprint = "footprint" // the sum of the processes' footprints
)

// The Heap of a Site that is not malloc's.
const (
	HeapManaged    = "managed"
	HeapGoroutines = "goroutines"
)

// Which limit a Forecast counts down to.
const (
	LimitNone   = "none"
	LimitCgroup = "cgroup" // the kernel kills at this one
	LimitTarget = "target" // OAKUM_MEMORY_TARGET; nothing is killed for passing it
)

// Key names a container as kubectl does. Restarts keep it.
type Key struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
}

func (k Key) String() string { return k.Namespace + "/" + k.Pod + "/" + k.Container }

// Key is the container's name.
func (c *Container) Key() Key { return Key{c.GetNamespace(), c.GetPod(), c.GetContainer()} }

// Part is one of the five parts of a Memory.
type Part struct {
	Name  string
	Bytes uint64
}

// Parts lists the parts by the names that metrics give them.
func (m *Memory) Parts() [5]Part {
	return [5]Part{
		{"in_use", m.InUseBytes}, {"stale", m.StaleBytes}, {"fragmentation", m.FragmentationBytes},
		{"allocator_cache", m.AllocatorCacheBytes}, {"outside_malloc", m.OutsideMallocBytes},
	}
}

// Describe puts a frame in one line, which may not be printable.
func (f *Frame) Describe() string {
	var parts []string
	if f.Function != "" {
		parts = append(parts, f.Function)
	}
	switch {
	case f.File != "":
		parts = append(parts, fmt.Sprintf("%s:%d", f.File, f.Line))
	case f.Module != "":
		parts = append(parts, f.Module+"+"+f.Offset)
	case f.Offset != "":
		parts = append(parts, f.Offset)
	}
	if f.Function == "" && f.BuildId != "" {
		parts = append(parts, "(build id "+f.BuildId+")")
	}
	if f.Inlined {
		parts = append(parts, "(inlined)")
	}
	return strings.Join(parts, "  ")
}
