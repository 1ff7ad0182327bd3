package pprof

import (
	"fmt"
	"math"
	"net/url"
	"strconv"

	pprof "github.com/google/pprof/profile"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/symbolize"
)

// A surveyed site is a sample with these labels. Its values are all 0, so it changes no total and no graph.
const (
	measuredLabel    = "lifetime"
	predictedLabel   = "predicted_lifetime"
	slotBytesLabel   = "slot_size"
	samplesLabel     = "samples"
	allocationsLabel = "allocations"
)

const maxSurveyedSites = 1 << 18

// SurveyedSite is a site's lifetime as a profile holds it.
type SurveyedSite struct {
	Frames               []symbolize.Frame // innermost first, without files, lines and inlined frames
	SlotBytes            uint32
	Measured, Predicted  abi.Lifetime
	Samples, Allocations uint64
}

func (b *builder) surveySample(site *abi.SiteLifetime) *pprof.Sample {
	sample := &pprof.Sample{
		Value: make([]int64, len(b.SampleType)),
		Label: map[string][]string{measuredLabel: {site.Measured.String()}},
		NumLabel: map[string][]int64{
			slotBytesLabel: {int64(site.SlotBytes)}, samplesLabel: {clamp(site.Samples)}, allocationsLabel: {clamp(site.AllocatedObjectsTotal)},
		},
		NumUnit: map[string][]string{slotBytesLabel: {"bytes"}},
	}
	if site.Predicted.Known() {
		sample.Label[predictedLabel] = []string{site.Predicted.String()}
	}
	return sample
}

// AsksForLifetimes reports whether the query of a pull has lifetimes=true.
func AsksForLifetimes(query url.Values) bool {
	asks, _ := strconv.ParseBool(query.Get("lifetimes"))
	return asks
}

func clamp(value uint64) int64 { return int64(min(value, math.MaxInt64)) }

func isSurveyed(sample *pprof.Sample) bool { return len(sample.Label[measuredLabel]) > 0 }

// Merge is pprof's, except that it keeps the surveyed sites, which pprof drops for having no values.
// One profile comes out compacted.
func Merge(parts ...*pprof.Profile) (*pprof.Profile, error) {
	mark := func(p *pprof.Profile, value int64) {
		for _, sample := range p.Sample {
			if isSurveyed(sample) && len(sample.Value) > 0 {
				sample.Value[0] = value
			}
		}
	}
	for _, part := range parts {
		mark(part, 1)
		defer mark(part, 0)
	}
	merged, err := pprof.Merge(parts)
	if err == nil {
		mark(merged, 0)
	}
	return merged, err
}

// ReadSurvey returns the surveyed sites of a profile that Write wrote.
func ReadSurvey(data []byte) ([]SurveyedSite, error) {
	p, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("it is not a usable pprof file: %w", err)
	}
	var sites []SurveyedSite
	for _, sample := range p.Sample {
		if !isSurveyed(sample) {
			continue
		}
		if len(sites) == maxSurveyedSites {
			return nil, fmt.Errorf("it has over %d sites with lifetimes", maxSurveyedSites)
		}
		sites = append(sites, SurveyedSite{
			Frames:    framesOf(sample),
			SlotBytes: uint32(number(sample, slotBytesLabel)),
			Measured:  class(sample, measuredLabel), Predicted: class(sample, predictedLabel),
			Samples: number(sample, samplesLabel), Allocations: number(sample, allocationsLabel),
		})
	}
	return sites, nil
}

func framesOf(sample *pprof.Sample) []symbolize.Frame {
	frames := make([]symbolize.Frame, min(len(sample.Location), abi.MaxFrames))
	for i := range frames {
		location := sample.Location[i]
		frames[i].Offset = location.Address
		if location.Mapping != nil {
			frames[i].Module = location.Mapping.File
		}
		if lines := location.Line; len(lines) > 0 {
			// A call that has a line but no function is named after its module.
			if name := lines[len(lines)-1].Function.Name; name != frames[i].Name() {
				frames[i].Function = name
			}
		}
	}
	return frames
}

func number(sample *pprof.Sample, label string) uint64 {
	if values := sample.NumLabel[label]; len(values) > 0 {
		return uint64(max(values[0], 0))
	}
	return 0
}

func class(sample *pprof.Sample, label string) abi.Lifetime {
	for class := range abi.Lifetime(abi.LifetimeCount) {
		if sample.HasLabel(label, class.String()) {
			return class
		}
	}
	return abi.LifetimeUnknown
}
