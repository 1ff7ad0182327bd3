package report

import (
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

// Numbers add up over processes, but for these. All that is not a number is that of the largest process.
var (
	ofLargestProcess = []protoreflect.Name{"pid", "uptime_seconds", "stale_after_seconds"}
	greatestOfAll    = []protoreflect.Name{
		"memory_target_bytes", "cgroup_limit_bytes", "cgroup_usage_bytes", "spill_limit_bytes", "over_target_bytes",
		"longest_pause_seconds", "age_seconds", "pause_seconds",
	}
)

// sum is the one place where processes are summed. One that is short of memory, or whose quarantine
// overflows, is enough to say so.
func sum(processes []*member, largest *member) *agentv1.Stats {
	whole := proto.CloneOf(largest.stats)
	quarantine, unproven := abi.QuarantineStateOff, int32(0)
	for _, process := range processes {
		if process.stats.MemoryTargetBytes > whole.MemoryTargetBytes {
			whole.MemoryTargetSource = process.stats.MemoryTargetSource
		}
		if process != largest {
			addFigures(whole.ProtoReflect(), process.stats.ProtoReflect())
		}
		if process.stats.Proof == nil {
			unproven++
		}
		if process.Totals.Shortage == abi.ShortageShort {
			whole.Shortage = process.stats.Shortage
		}
		quarantine = max(quarantine, process.Totals.QuarantineState)
	}
	whole.QuarantineState = quarantine.String()
	if whole.Proof != nil {
		whole.Proof.UnprovenProcesses = unproven
	}
	setVisible(whole)
	return whole
}

func addFigures(whole, part protoreflect.Message) {
	for field, value := range part.Range {
		switch known, kind := whole.Get(field), field.Kind(); {
		case slices.Contains(ofLargestProcess, field.Name()):
		case kind == protoreflect.Uint64Kind:
			whole.Set(field, protoreflect.ValueOf(combine(field, known.Uint(), value.Uint())))
		case kind == protoreflect.DoubleKind:
			// Rounding to the nanosecond keeps 0.1 + 0.2 at 0.3.
			whole.Set(field, protoreflect.ValueOf(math.Round(combine(field, known.Float(), value.Float())*1e9)/1e9))
		case kind == protoreflect.MessageKind:
			addFigures(whole.Mutable(field).Message(), value.Message())
		}
	}
}

func combine[T uint64 | float64](field protoreflect.FieldDescriptor, a, b T) T {
	if slices.Contains(greatestOfAll, field.Name()) {
		return max(a, b)
	}
	return a + b
}
