package report

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

// Numbers add up over processes, but for these. All else is that of the largest process.
var (
	ofLargestProcess = []protoreflect.Name{
		"pid", "uptime_seconds", "stale_after_seconds", "memory_target_bytes", "cgroup_limit_bytes", "cgroup_usage_bytes", "spill_limit_bytes",
	}
	greatestOfAll = []protoreflect.Name{"longest_pause_seconds", "age_seconds", "pause_seconds"}
)

// sum is the one place where processes are summed. One whose quarantine overflows is enough to say so.
func sum(processes []*member, largest *member) *agentv1.Stats {
	whole := proto.CloneOf(largest.stats)
	quarantine, unproven := abi.QuarantineStateOff, int32(0)
	for _, process := range processes {
		if process != largest {
			addFigures(whole.ProtoReflect(), process.stats.ProtoReflect())
		}
		if process.stats.Proof == nil {
			unproven++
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
		switch known := whole.Get(field); {
		case slices.Contains(ofLargestProcess, field.Name()):
		case slices.Contains(greatestOfAll, field.Name()):
			whole.Set(field, protoreflect.ValueOf(max(known.Float(), value.Float())))
		case field.Kind() == protoreflect.Uint64Kind:
			whole.Set(field, protoreflect.ValueOf(known.Uint()+value.Uint()))
		case field.Kind() == protoreflect.DoubleKind:
			// Rounding to the nanosecond keeps 0.1 + 0.2 at 0.3.
			whole.Set(field, protoreflect.ValueOf(math.Round((known.Float()+value.Float())*1e9)/1e9))
		case field.Kind() == protoreflect.MessageKind:
			addFigures(whole.Mutable(field).Message(), value.Message())
		}
	}
}

// classes sums the size and lifetime classes as processes are added, since these are many.
type classes struct {
	bySlot     map[uint64]*agentv1.SizeClass
	byLifetime [abi.LifetimeCount]abi.LifetimeClass
}

func (c *classes) add(snapshot *abi.Snapshot) {
	if c.bySlot == nil {
		c.bySlot = map[uint64]*agentv1.SizeClass{}
	}
	for _, class := range snapshot.SizeClasses {
		if class.LiveBytes == 0 && class.FragmentationBytes == 0 {
			continue
		}
		if c.bySlot[class.SlotBytes] == nil {
			if len(c.bySlot) == abi.MaxSizeClasses {
				continue // Only forged stats have so many.
			}
			c.bySlot[class.SlotBytes] = &agentv1.SizeClass{SlotBytes: class.SlotBytes}
		}
		c.bySlot[class.SlotBytes].LiveBytes += class.LiveBytes
		c.bySlot[class.SlotBytes].FragmentationBytes += class.FragmentationBytes
	}
	for lifetime, class := range snapshot.LifetimeClasses {
		c.byLifetime[lifetime].LiveBytes += class.LiveBytes
		c.byLifetime[lifetime].HugePageBytes += class.HugePageBytes
		if abi.Lifetime(lifetime).Known() { // The rest is the sites with no prediction.
			c.byLifetime[lifetime].PredictedBytes += class.PredictedBytes
		}
	}
}

func (c *classes) sizes() []*agentv1.SizeClass {
	// Large objects have slots of 0 bytes, which this wraps round to the end.
	return slices.SortedFunc(maps.Values(c.bySlot), func(a, b *agentv1.SizeClass) int { return cmp.Compare(a.SlotBytes-1, b.SlotBytes-1) })
}

func (c *classes) lifetimes() (used []*agentv1.LifetimeClass) {
	for lifetime, class := range c.byLifetime {
		if class != (abi.LifetimeClass{}) {
			used = append(used, &agentv1.LifetimeClass{
				Class: abi.Lifetime(lifetime).String(), LiveBytes: class.LiveBytes, PredictedBytes: class.PredictedBytes, HugePageBytes: class.HugePageBytes,
			})
		}
	}
	return used
}
