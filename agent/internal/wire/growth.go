package wire

import "oakum.io/oakum/agent/internal/report"

// Growth is the report of `oakum trace`, in the shape of its JSON.
type Growth struct {
	DurationSeconds float64       `json:"duration_seconds"`
	GrownBytes      uint64        `json:"grown_bytes"`
	Stacks          []GrowthStack `json:"stacks"`
	Notes           []string      `json:"notes"`
}

// GrowthStack is one stack that asked the kernel for memory.
type GrowthStack struct {
	Call      string         `json:"call"`
	Bytes     uint64         `json:"bytes"`
	KeptBytes uint64         `json:"kept_bytes"`
	Samples   uint64         `json:"samples"`
	Stack     []report.Frame `json:"stack"`
}
