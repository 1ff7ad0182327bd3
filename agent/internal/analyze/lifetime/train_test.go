package lifetime

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
)

// shop measures a program in which only a frame and its caller together give the class. Each build has
// another name for the frame between them.
func shop(build string) (measurements []Measurement) {
	for i, size := range []uint32{16, 32, 48, 64, 96, 128, 256, 512, 1024, 0} {
		for class, frames := range map[abi.Lifetime][2]string{
			abi.LifetimeTenMilliseconds: {"parse", "serve"}, abi.LifetimeImmortal: {"parse", "start"},
			abi.LifetimeTenSeconds: {"remember", "serve"}, abi.LifetimeHundredMilliseconds: {"remember", "start"},
		} {
			site := siteOf(size, "xmalloc", frames[0], fmt.Sprint(build, i%3), frames[1], "main")
			measurements = append(measurements, Measurement{site, class, 10, 100})
		}
	}
	return measurements
}

func examplesOf(t *testing.T, measurements []Measurement) *Examples {
	t.Helper()
	examples := new(Examples)
	for _, m := range measurements {
		if err := examples.Add(m); err != nil {
			t.Fatal(err)
		}
	}
	return examples
}

func train(t *testing.T, measurements []Measurement, options Options) *Trained {
	t.Helper()
	trained, err := Train(examplesOf(t, measurements), options)
	if err != nil {
		t.Fatal(err)
	}
	return trained
}

func TestAModelCarriesOverToABuildThatNoStackSurvives(t *testing.T) {
	var losses []float64
	trained := train(t, shop("old"), Options{Epochs: DefaultEpochs, Progress: func(_ int, loss float64) { losses = append(losses, loss) }})
	got, err := trained.Test(examplesOf(t, shop("new")))
	if err != nil || got.KnownStacks != 0 || got.Model.BySite.Exact < 0.95 || got.Lookup.BySite.Exact != 0.25 || got.Sites != 40 {
		t.Errorf("got %+v, %v", got, err)
	}
	if len(losses) != DefaultEpochs || losses[DefaultEpochs-1] > losses[0]/2 || trained.HeldOut.Sites != 8 {
		t.Errorf("the losses are %v, and held out is %+v", losses, trained.HeldOut)
	}
	if got := trained.Model.Predict(siteOf(16, "a", "b", "c", "d", "main"), siteOf(16)); got[0].Known() || got[1].Known() {
		t.Errorf("another program's sites got %v", got)
	}
}

func TestHeldOutSitesAreScoredBeforeTheyAreLearnt(t *testing.T) {
	var noise []Measurement
	for i := range 200 {
		noise = append(noise, Measurement{Site: siteOf(16, fmt.Sprint("f", i), "main"), Class: abi.Lifetime(1 + i%classCount)})
	}
	trained := train(t, noise, Options{Epochs: DefaultEpochs})
	if learnt, _ := trained.Test(examplesOf(t, noise)); trained.HeldOut.Model.BySite.Exact > 0.4 || learnt.Model.BySite.Exact < 0.8 {
		t.Errorf("held out: %+v; learnt: %+v", trained.HeldOut.Model, learnt.Model)
	}
}

func TestTheSeedAloneDecidesTheModel(t *testing.T) {
	reversed := shop("old")
	slices.Reverse(reversed)
	file := func(measurements []Measurement, seed uint64) []byte {
		return train(t, measurements, Options{Epochs: 2, Seed: seed}).Model.Encode()
	}
	if first := file(shop("old"), 1); !bytes.Equal(first, file(reversed, 1)) || bytes.Equal(first, file(reversed, 2)) {
		t.Error("the order of the sites matters, or the seed does not")
	}
}

func TestScoresCountSitesAndAllocations(t *testing.T) {
	trained := train(t, []Measurement{
		{Site: siteOf(16, "a"), Class: 1}, {Site: siteOf(16, "b"), Class: 5}, {Site: siteOf(32, "b"), Class: 5},
	}, Options{Epochs: 1})
	got, _ := trained.Test(examplesOf(t, []Measurement{
		{Site: siteOf(16, "a"), Class: 1, Allocations: 70}, {Site: siteOf(99, "a"), Class: 2, Allocations: 20},
		{Site: siteOf(16, "c"), Class: 5, Allocations: 6}, {Site: siteOf(16, "c"), Class: 8, Allocations: 4},
		{Site: siteOf(16, "unmeasured"), Allocations: 1000},
	}))
	if got.Lookup != (Score{Accuracy{0.5, 0.75}, Accuracy{0.76, 0.96}}) || got.Majority != (Score{Accuracy{0.25, 0.25}, Accuracy{0.06, 0.06}}) ||
		got.KnownStacks != 0.5 || got.Classes["immortal"] != 1 || trained.HeldOut != nil {
		t.Errorf("got %+v", got)
	}
}

func TestNoSitesAndTooManyAreRefused(t *testing.T) {
	examples := new(Examples)
	if _, err := Train(examples, Options{Epochs: 1}); !errors.Is(err, ErrNoExamples) {
		t.Errorf("got %v", err)
	}
	for i := range MaxExamples + 1 {
		if err := examples.Add(Measurement{Site: siteOf(16, "f"+strconv.Itoa(i)), Class: 1}); errors.Is(err, ErrTooManyExamples) != (i == MaxExamples) {
			t.Fatalf("site %d: %v", i, err)
		}
	}
}
