package lifetime

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestEveryGradientAgreesWithFiniteDifferences(t *testing.T) {
	const nudge = 1e-5
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		weights := newNetwork(shape{tokens: 5, embedding: 3, hidden: 4})
		weights.randomize(random)
		sequence := make([]int, 1+4*seed)
		for i := range sequence {
			sequence[i] = random.IntN(weights.tokens)
		}
		wanted := []float64{1: 0.5, 4: 2, classCount - 1: 0}
		pass, gradient := weights.newPass(), newNetwork(weights.shape)
		pass.forward(make([]int, 20)) // It must leave no trace.
		pass.forward(sequence)
		pass.backward(wanted, gradient)
		for i, weight := range weights.all {
			lossAt := func(value float64) float64 {
				weights.all[i] = value
				pass.forward(sequence)
				weights.all[i] = weight
				return pass.loss(wanted)
			}
			if slope := (lossAt(weight+nudge) - lossAt(weight-nudge)) / (2 * nudge); !(math.Abs(slope-gradient.all[i]) < 1e-8) {
				t.Fatalf("seed %d, weight %d: the slope is %g and the gradient %g", seed, i, slope, gradient.all[i])
			}
		}
	}
}

func TestAdamsFirstStepIsTheRateWhateverTheSlope(t *testing.T) {
	weights := []float64{0, 0, 0}
	newAdam(3).step(weights, []float64{1000, -1, 0}, 0.1)
	if math.Abs(weights[0]+0.1) > 1e-6 || math.Abs(weights[1]-0.1) > 1e-6 || weights[2] != 0 {
		t.Errorf("got %v", weights)
	}
}
