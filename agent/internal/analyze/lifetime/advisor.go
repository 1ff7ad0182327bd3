package lifetime

import (
	"cmp"
	"maps"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/symbolize"
)

// So many sites are named and predicted in one round, however many processes there are.
const maxSitesPerRound = 512

// Namer returns the frames of each stack, or nil if they cannot be had now.
type Namer func(mappings []abi.Mapping, stacks [][]uint64) [][]symbolize.Frame

// Advisor keeps the predictions for the processes that share one control file. A round is a Review of
// each process, then Conclude. The zero value is ready for use.
type Advisor struct {
	advice    map[uint64]advice // by site
	round     int
	attempted int // in this round
}

type advice struct {
	class    abi.Lifetime // LifetimeUnknown if the model gave none
	model    *Model       // nil if the class is an earlier agent's
	surveyed int          // the last round that saw the site
}

// Review predicts the surveyed sites that have no measured class, and returns how many got a class.
func (a *Advisor) Review(model *Model, snapshot *abi.Snapshot, name Namer) (predicted int) {
	if a.advice == nil {
		a.advice = map[uint64]advice{}
	}
	var awaiting []*abi.SiteLifetime
	for i := range snapshot.Survey {
		site := &snapshot.Survey[i]
		given, found := a.advice[site.ID]
		// A prediction stays once its site is measured, for the process to score it.
		if found || site.Predicted.Known() && len(a.advice) < abi.MaxPredictions {
			a.advice[site.ID] = advice{cmp.Or(given.class, site.Predicted), given.model, a.round}
		}
		if !site.Measured.Known() && given.model != model {
			awaiting = append(awaiting, site)
		}
	}
	slices.SortStableFunc(awaiting, func(a, b *abi.SiteLifetime) int { return cmp.Compare(b.LiveBytes, a.LiveBytes) })
	return a.predict(model, snapshot.Mappings, awaiting[:min(len(awaiting), maxSitesPerRound-a.attempted)], name)
}

func (a *Advisor) predict(model *Model, mappings []abi.Mapping, sites []*abi.SiteLifetime, name Namer) (predicted int) {
	if len(sites) == 0 {
		return 0
	}
	a.attempted += len(sites)
	stacks := make([][]uint64, len(sites))
	for i, site := range sites {
		stacks[i] = site.Stack()
	}
	predict := model.predictor()
	for i, frames := range name(mappings, stacks) {
		class := predict(Site{frames, sites[i].SlotBytes}.tokens())
		a.advice[sites[i].ID] = advice{class, model, a.round}
		if class.Known() {
			predicted++
		}
	}
	return predicted
}

// Conclude returns all that the control file should hold. A site that has left the survey keeps its
// prediction while there is room: a survey that is full lists it again as soon as it has none.
func (a *Advisor) Conclude() (predictions []abi.Prediction) {
	if len(a.advice) > abi.MaxPredictions {
		latestFirst := slices.SortedFunc(maps.Keys(a.advice), func(x, y uint64) int {
			return cmp.Or(cmp.Compare(a.advice[y].surveyed, a.advice[x].surveyed), cmp.Compare(x, y))
		})
		for _, id := range latestFirst[abi.MaxPredictions:] {
			delete(a.advice, id)
		}
	}
	for id, given := range a.advice {
		if given.class.Known() {
			predictions = append(predictions, abi.Prediction{SiteID: id, Lifetime: given.class})
		}
	}
	a.round, a.attempted = a.round+1, 0
	return predictions
}
