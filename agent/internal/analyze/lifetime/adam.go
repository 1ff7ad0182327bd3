package lifetime

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

const (
	meanDecay, squareDecay = 0.9, 0.999
	adamEpsilon            = 1e-8
	maxGradientNorm        = 5
)

// adam is the optimiser of Kingma and Ba, with gradients clipped by their norm.
type adam struct {
	mean, square []float64
	steps        float64
}

func newAdam(weightCount int) *adam {
	return &adam{mean: make([]float64, weightCount), square: make([]float64, weightCount)}
}

func (a *adam) step(weights, gradient []float64, rate float64) {
	a.steps++
	scale := min(1, maxGradientNorm/floats.Norm(gradient, 2))
	meanShare, squareShare := 1-math.Pow(meanDecay, a.steps), 1-math.Pow(squareDecay, a.steps)
	for i, slope := range gradient {
		slope *= scale
		a.mean[i] += (1 - meanDecay) * (slope - a.mean[i])
		a.square[i] += (1 - squareDecay) * (slope*slope - a.square[i])
		weights[i] -= rate * a.mean[i] / meanShare / (math.Sqrt(a.square[i]/squareShare) + adamEpsilon)
	}
}
