package lifetime

import (
	"context"
	"maps"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/symbolize"
)

// round names every stack as one that the sample model takes for immortal.
func round(a *Advisor, model *Model, survey ...abi.SiteLifetime) (classes map[uint64]abi.Lifetime, named int) {
	a.Review(model, &abi.Snapshot{Survey: survey}, func(_ []abi.Mapping, stacks [][]uint64) (frames [][]symbolize.Frame) {
		for range stacks {
			frames, named = append(frames, siteOf(0, "xmalloc", "parse", "old0", "start", "main").Frames), named+1
		}
		return frames
	})
	classes = map[uint64]abi.Lifetime{}
	for _, prediction := range a.Conclude() {
		classes[prediction.SiteID] = prediction.Lifetime
	}
	return classes, named
}

func TestOnlyUnmeasuredSitesArePredictedOnceForEachModel(t *testing.T) {
	model, _ := sample(t)
	other, _ := sample(t)
	var advisor Advisor
	want := map[uint64]abi.Lifetime{1: abi.LifetimeImmortal, 3: abi.LifetimeOneSecond}
	for i, c := range []struct {
		model  *Model
		survey []abi.SiteLifetime
		named  int
	}{
		{model, []abi.SiteLifetime{{ID: 1}, {ID: 2, Measured: 1}, {ID: 3, Measured: 1, Predicted: abi.LifetimeOneSecond}}, 1},
		{model, []abi.SiteLifetime{{ID: 1}}, 0},
		{model, nil, 0},
		{other, []abi.SiteLifetime{{ID: 1}}, 1},
		{model, []abi.SiteLifetime{{ID: 1, Measured: 2}}, 0},
	} {
		if got, named := round(&advisor, c.model, c.survey...); !maps.Equal(got, want) || named != c.named {
			t.Errorf("round %d: named %d and got %v", i, named, got)
		}
	}
}

func TestASiteThatCouldNotBeNamedIsTriedAgain(t *testing.T) {
	model, _ := sample(t)
	var advisor Advisor
	advisor.Review(model, &abi.Snapshot{Survey: []abi.SiteLifetime{{ID: 1}}}, func([]abi.Mapping, [][]uint64) [][]symbolize.Frame { return nil })
	if got := advisor.Conclude(); got != nil {
		t.Errorf("got %v", got)
	}
	if got, _ := round(&advisor, model, abi.SiteLifetime{ID: 1}); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

func TestEndlessNewSitesCostBoundedWorkAndDisplaceTheOldest(t *testing.T) {
	model, _ := sample(t)
	var advisor Advisor
	survey := make([]abi.SiteLifetime, abi.MaxSiteLifetimes)
	for first := uint64(0); first < 2*abi.MaxPredictions; first += abi.MaxSiteLifetimes {
		for i := range survey {
			survey[i] = abi.SiteLifetime{ID: first + uint64(i), LiveBytes: uint64(i), Predicted: 1}
		}
		got, named := round(&advisor, model, survey...)
		if largest := survey[len(survey)-1].ID; named != maxSitesPerRound || len(advisor.advice) > abi.MaxPredictions || got[largest] != abi.LifetimeImmortal {
			t.Fatalf("named %d, keeps %d, and the largest is %s", named, len(advisor.advice), got[largest])
		}
	}
}

func TestABudgetInDebtMakesWorkWait(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	budget := NewBudget()
	if budget.Charge(LongestWork / 2); !budget.Wait(ctx) {
		t.Error("it has no credit")
	}
	// Wait sees at once that the 25 minutes owed are past the deadline.
	if budget.Charge(LongestWork); budget.Wait(ctx) {
		t.Error("it went on")
	}
}
