package report

import (
	"hash/maphash"
	"sync/atomic"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// The agent folds the same stacks at every reading, and matching their frames is the costly part. An
// entry is a frame's hash with its origin in the low bits, so it keeps none of a pod's text.
var knownOrigins [4096]atomic.Uint64

func cachedOriginOf(frame *agentv1.Frame) origin {
	const originBits = 0xff
	hash := maphash.Comparable(placeSeed, [3]string{frame.Function, frame.File, frame.Module})
	slot := &knownOrigins[hash%uint64(len(knownOrigins))]
	if entry := slot.Load(); entry&^originBits == hash&^originBits {
		return origin(entry & originBits)
	}
	found := originOf(frame)
	slot.Store(hash&^originBits | uint64(found))
	return found
}
