package report

import (
	"cmp"
	"fmt"
	"strings"

	"oakum.io/oakum/agent/internal/abi"
)

// LifetimeClass is the sites whose objects die within one bound.
type LifetimeClass struct {
	Class          string `json:"class"`
	LiveBytes      uint64 `json:"live_bytes"`
	PredictedBytes uint64 `json:"predicted_bytes"`
	HugePageBytes  uint64 `json:"huge_page_bytes"`
}

var lifetimeBounds = map[string]string{
	abi.LifetimeTenMilliseconds.String():     "10 ms",
	abi.LifetimeHundredMilliseconds.String(): "100 ms",
	abi.LifetimeOneSecond.String():           "1 s",
	abi.LifetimeTenSeconds.String():          "10 s",
	abi.LifetimeHundredSeconds.String():      "100 s",
	abi.LifetimeThousandSeconds.String():     "1000 s",
}

func (s *Stats) setLifetimes(snapshot *abi.Snapshot) {
	t := &snapshot.Totals
	s.PlacedSites = uint64(t.PlacedSiteCount)
	s.HugePagesPromotedTotal, s.HugePagesDemotedTotal = t.HugePagesPromotedTotal, t.HugePagesDemotedTotal
	s.HugePagesReleasedTotal = t.HugePagesReleasedTotal
	s.PredictionsExactTotal, s.PredictionsOneOffTotal = t.PredictionsExactTotal, t.PredictionsOneOffTotal
	s.PredictionsWrongTotal = t.PredictionsWrongTotal
	s.LifetimeClasses = []LifetimeClass{}
	for lifetime, class := range snapshot.LifetimeClasses {
		if !abi.Lifetime(lifetime).Known() {
			class.PredictedBytes = 0 // the sites with no prediction
		}
		if class != (abi.LifetimeClass{}) {
			s.LifetimeClasses = append(s.LifetimeClasses,
				LifetimeClass{abi.Lifetime(lifetime).String(), class.LiveBytes, class.PredictedBytes, class.HugePageBytes})
		}
	}
}

func (s *Stats) writeLifetimes(text *strings.Builder) {
	if len(s.LifetimeClasses) > 0 {
		const layout = "%10s %12s %15s %15s\n"
		fmt.Fprintf(text, "\n"+layout, "LIFETIME", "LIVE", "PREDICTED", "HUGE PAGES")
		for _, class := range s.LifetimeClasses {
			fmt.Fprintf(text, layout, cmp.Or(lifetimeBounds[class.Class], Printable(class.Class)),
				Size(class.LiveBytes), Size(class.PredictedBytes), Size(class.HugePageBytes))
		}
	}
	if s.PlacedSites > 0 || s.HugePagesReleasedTotal > 0 {
		fmt.Fprintf(text, "Sites packed by lifetime: %d. Huge pages: %d moved up a class, %d down, and %d released.\n",
			s.PlacedSites, s.HugePagesPromotedTotal, s.HugePagesDemotedTotal, s.HugePagesReleasedTotal)
	}
	near := s.PredictionsExactTotal + s.PredictionsOneOffTotal
	if checked := near + s.PredictionsWrongTotal; checked > 0 {
		fmt.Fprintf(text, "Predictions checked against what happened: %d; %.0f%% exact, %.0f%% within one class.\n",
			checked, 100*share(s.PredictionsExactTotal, checked), 100*share(near, checked))
	}
}
