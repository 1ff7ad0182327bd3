package server

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/google/pprof/profile"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/pprof"
)

const (
	// Roughly the memory that a node's profiles may take before they are merged. Containers share it
	// equally, so none can crowd out another.
	maxMergedBytes = 16 << 20
	// Roughly what pprof's own structures take.
	sampleBytes, locationBytes, lineBytes = 512, 128, 128

	otherSites = "[other sites]"
)

// shrunk keeps the sites with the most live bytes that fit, and sums the rest so that totals stay true.
func shrunk(whole *profile.Profile, budgetBytes int) *profile.Profile {
	live := slices.IndexFunc(whole.SampleType, func(kind *profile.ValueType) bool { return kind.Type == "inuse_space" })
	slices.SortStableFunc(whole.Sample, func(a, b *profile.Sample) int { return cmp.Compare(b.Value[live], a.Value[live]) })
	counted := map[*profile.Location]bool{}
	for i, sample := range whole.Sample {
		budgetBytes -= sampleBytes + 8*len(sample.Location)
		for _, location := range sample.Location {
			if !counted[location] {
				counted[location], budgetBytes = true, budgetBytes-weight(location)
			}
		}
		if budgetBytes < 0 {
			whole.Sample = append(whole.Sample[:i], sum(whole, whole.Sample[i:]))
			compacted, _ := pprof.Merge(whole) // One profile cannot clash with itself.
			return compacted
		}
	}
	return whole
}

func weight(location *profile.Location) int {
	total := locationBytes
	for _, line := range location.Line {
		total += lineBytes + len(line.Function.Name) + len(line.Function.Filename)
	}
	return total
}

func sum(into *profile.Profile, samples []*profile.Sample) *profile.Sample {
	function := &profile.Function{ID: uint64(len(into.Function) + 1), Name: otherSites}
	location := &profile.Location{ID: uint64(len(into.Location) + 1), Line: []profile.Line{{Function: function}}}
	into.Function, into.Location = append(into.Function, function), append(into.Location, location)
	total := &profile.Sample{Location: []*profile.Location{location}, Value: make([]int64, len(into.SampleType))}
	for _, sample := range samples {
		for i, value := range sample.Value {
			total.Value[i] += value
		}
	}
	return total
}

func labelled(part *profile.Profile, summary *agentv1.Container) *profile.Profile {
	for name, value := range map[string]string{
		"namespace": summary.Namespace, "pod": summary.Pod, "container": summary.Container, "workload": summary.Workload,
	} {
		part.SetLabel(name, []string{value})
	}
	return part
}

// merge returns a gzipped pprof file. With no parts it is an empty one, since an idle node is no error.
func merge(parts []*profile.Profile, comments []string) ([]byte, error) {
	if len(parts) == 0 {
		parts = append(parts, pprof.Build())
	}
	merged, err := pprof.Merge(parts...)
	if err != nil {
		return nil, err
	}
	// Merging adds up durations, as for profiles taken one after another.
	merged.DurationNanos, merged.Comments = 0, append(merged.Comments, comments...)
	var file bytes.Buffer
	err = merged.Write(&file)
	return file.Bytes(), err
}
