package abi

import "io"

const surveySlot = 2

// Stack returns the site's return addresses, innermost first.
func (s *SiteLifetime) Stack() []uint64 { return s.Frames[:min(s.FrameCount, MaxFrames)] }

// Known reports whether the lifetime is one of the classes.
func (v Lifetime) Known() bool { return v > LifetimeUnknown && v < LifetimeCount }

// ReadSurvey returns the lifetimes of a process's sampled sites. Their modules are those of Read.
// It gives ErrNotReady until there is a survey, and
// ErrCorrupt while one is being rewritten. A class that this version lacks becomes LifetimeUnknown.
func ReadSurvey(segment io.ReaderAt) ([]SiteLifetime, error) {
	return readLoneSlot(segment, surveySlot, decodeSurvey)
}

func decodeSurvey(raw []byte) ([]SiteLifetime, error) {
	sections, err := decodeSections(raw)
	if err != nil {
		return nil, err
	}
	sites := decodeRecords[SiteLifetime](sections[SectionKindSiteLifetimes])
	for i := range sites {
		site := &sites[i]
		if site.FrameCount > MaxFrames {
			return nil, corrupt("a surveyed site claims %d frames", site.FrameCount)
		}
		for _, class := range []*Lifetime{&site.Measured, &site.Predicted} {
			if !class.Known() {
				*class = LifetimeUnknown
			}
		}
	}
	return sites, nil
}
