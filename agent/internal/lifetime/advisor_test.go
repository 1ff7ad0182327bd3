package lifetime

import (
	"context"
	"maps"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/shm"
	"oakum.io/oakum/agent/internal/symbolize"
)

// round names every stack as one that the sample model takes for immortal.
func round(a *Advisor, model *Model, survey ...shm.SiteLifetime) (classes map[uint64]shm.Lifetime, named int) {
	a.Review(model, &shm.Snapshot{Survey: survey}, func(_ []shm.Mapping, stacks [][]uint64) (frames [][]symbolize.Frame) {
		for range stacks {
			frames, named = append(frames, siteOf(0, "xmalloc", "parse", "old0", "start", "main").Frames), named+1
		}
		return frames
	})
	classes = map[uint64]shm.Lifetime{}
	for _, prediction := range a.Conclude() {
		classes[prediction.SiteID] = prediction.Lifetime
	}
	return classes, named
}

func TestOnlyUnmeasuredSitesArePredictedOnceForEachModel(t *testing.T) {
	model, _ := sample(t)
	other, _ := sample(t)
	var advisor Advisor
	want := map[uint64]shm.Lifetime{1: shm.LifetimeImmortal, 3: shm.LifetimeOneSecond}
	for i, c := range []struct {
		model  *Model
		survey []shm.SiteLifetime
		named  int
	}{
		{model, []shm.SiteLifetime{{ID: 1}, {ID: 2, Measured: 1}, {ID: 3, Measured: 1, Predicted: shm.LifetimeOneSecond}}, 1},
		{model, []shm.SiteLifetime{{ID: 1}}, 0},
		{model, nil, 0},
		{other, []shm.SiteLifetime{{ID: 1}}, 1},
		{model, []shm.SiteLifetime{{ID: 1, Measured: 2}}, 0},
	} {
		if got, named := round(&advisor, c.model, c.survey...); !maps.Equal(got, want) || named != c.named {
			t.Errorf("round %d: named %d and got %v", i, named, got)
		}
	}
}

func TestASiteThatCouldNotBeNamedIsTriedAgain(t *testing.T) {
	model, _ := sample(t)
	var advisor Advisor
	advisor.Review(model, &shm.Snapshot{Survey: []shm.SiteLifetime{{ID: 1}}}, func([]shm.Mapping, [][]uint64) [][]symbolize.Frame { return nil })
	if got := advisor.Conclude(); got != nil {
		t.Errorf("got %v", got)
	}
	if got, _ := round(&advisor, model, shm.SiteLifetime{ID: 1}); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

func TestEndlessNewSitesCostBoundedWorkAndDisplaceTheOldest(t *testing.T) {
	model, _ := sample(t)
	var advisor Advisor
	survey := make([]shm.SiteLifetime, shm.MaxSiteLifetimes)
	for first := uint64(0); first < 2*shm.MaxPredictions; first += shm.MaxSiteLifetimes {
		for i := range survey {
			survey[i] = shm.SiteLifetime{ID: first + uint64(i), LiveBytes: uint64(i), Predicted: 1}
		}
		got, named := round(&advisor, model, survey...)
		if largest := survey[len(survey)-1].ID; named != maxSitesPerRound || len(advisor.advice) > shm.MaxPredictions || got[largest] != shm.LifetimeImmortal {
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
