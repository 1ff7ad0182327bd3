package report

import (
	"cmp"
	"maps"
	"slices"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

// classes sums the size and lifetime classes as processes are added, since each has many.
type classes struct {
	bySlot     map[uint64]*agentv1.SizeClass
	byLifetime [abi.LifetimeCount]*agentv1.LifetimeClass
}

func (c *classes) addSize(class abi.SizeClass) {
	if c.bySlot == nil {
		c.bySlot = map[uint64]*agentv1.SizeClass{}
	}
	total := c.bySlot[class.SlotBytes]
	if total == nil {
		if len(c.bySlot) == abi.MaxSizeClasses {
			return // Only forged stats have so many.
		}
		total = &agentv1.SizeClass{SlotBytes: class.SlotBytes}
		c.bySlot[class.SlotBytes] = total
	}
	total.LiveBytes += class.LiveBytes
	total.FragmentationBytes += class.FragmentationBytes
}

func (c *classes) add(snapshot *abi.Snapshot, detail Detail) {
	for _, class := range snapshot.SizeClasses {
		if !detail.NoSizeClasses && (detail.EmptyClasses || class.LiveBytes > 0 || class.FragmentationBytes > 0) {
			c.addSize(class)
		}
	}
	for i, class := range snapshot.LifetimeClasses {
		if !abi.Lifetime(i).Known() {
			class.PredictedBytes = 0 // the sites with no prediction
		}
		if detail.EmptyClasses || class != (abi.LifetimeClass{}) {
			total := cmp.Or(c.byLifetime[i], &agentv1.LifetimeClass{Class: abi.Lifetime(i).String()})
			total.LiveBytes += class.LiveBytes
			total.PredictedBytes += class.PredictedBytes
			total.HugePageBytes += class.HugePageBytes
			c.byLifetime[i] = total
		}
	}
}

func (c *classes) sizes() []*agentv1.SizeClass {
	// Large objects have slots of 0 bytes, which this wraps round to the end.
	return slices.SortedFunc(maps.Values(c.bySlot), func(a, b *agentv1.SizeClass) int { return cmp.Compare(a.SlotBytes-1, b.SlotBytes-1) })
}

func (c *classes) lifetimes() []*agentv1.LifetimeClass {
	return slices.DeleteFunc(slices.Clone(c.byLifetime[:]), func(class *agentv1.LifetimeClass) bool { return class == nil })
}
