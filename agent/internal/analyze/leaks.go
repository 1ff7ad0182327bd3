// Package analyze decides which sites leak. It depends on shm alone.
package analyze

import "oakum.io/oakum/agent/internal/shm"

// Leak is a call stack whose memory is leaking.
type Leak struct {
	Stack                []uint64
	LiveBytes            uint64
	GrowthBytesPerSecond float64
}

// Leaks returns the leaking sites, worst first.
func Leaks(*shm.Snapshot) []Leak { return nil }
