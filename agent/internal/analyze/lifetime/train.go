package lifetime

import (
	"errors"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// DefaultEpochs is enough for accuracy to level off on the profiles of one program.
const DefaultEpochs = 24

const (
	embeddingSize, hiddenSize = 32, 32
	batchSize                 = 8
	learningRate              = 0.01
	// Hiding some tokens teaches the model what to do with those that a later build brings.
	hiddenTokenShare = 0.25
	heldOutOneIn     = 5
	// A handful of sites makes one step an epoch, which would be too few.
	leastStepsPerEpoch = 4
)

// ErrNoExamples means that there is nothing to learn from, or to test on.
var ErrNoExamples = errors.New("no site has a measured lifetime")

// Options steer training. The same examples and options give the same model on one kind of processor.
type Options struct {
	Epochs   int
	Seed     uint64
	Progress func(epoch int, loss float64) // called after each epoch, from 1; may be nil
}

// Trained is a model, and what it takes to judge it.
type Trained struct {
	Model *Model
	// HeldOut is nil if there were too few sites to spare any.
	HeldOut *Evaluation
	learnt  []*example
}

// Train spends two thirds of its epochs on four fifths of the sites, and scores the model on the other
// sites. It spends the rest on all of them, so that no measurement goes to waste.
func Train(examples *Examples, options Options) (*Trained, error) {
	all := examples.sorted()
	if len(all) == 0 {
		return nil, ErrNoExamples
	}
	random := rand.New(rand.NewPCG(options.Seed, 0))
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	heldOut, first := all[:len(all)/heldOutOneIn], all[len(all)/heldOutOneIn:]

	t := newTrainer(all, random, options)
	trained := &Trained{Model: t.model, learnt: all}
	firstEpochs := (2*options.Epochs + 2) / 3
	t.learn(first, firstEpochs)
	if len(heldOut) > 0 {
		trained.HeldOut = evaluate(t.modelKnowing(first), first, heldOut)
	}
	t.learn(all, options.Epochs-firstEpochs)
	// What is scored from here on is exactly what a file holds.
	for i, weight := range t.model.network.all {
		t.model.network.all[i] = float64(float32(weight))
	}
	return trained, nil
}

// Test scores the finished model on other measurements, such as those of a later build.
func (t *Trained) Test(examples *Examples) (*Evaluation, error) {
	if len(examples.byKey) == 0 {
		return nil, ErrNoExamples
	}
	return evaluate(t.Model, t.learnt, examples.sorted()), nil
}

type trainer struct {
	Options
	model     *Model
	pass      *pass
	gradient  *network
	optimiser *adam
	random    *rand.Rand
	epoch     int
}

func tokenCounts(examples []*example) map[string]int {
	counts := map[string]int{}
	for _, e := range examples {
		for _, token := range e.tokens {
			counts[token]++
		}
	}
	return counts
}

func newTrainer(examples []*example, random *rand.Rand, options Options) *trainer {
	words := commonest(tokenCounts(examples))
	weights := newNetwork(shape{words.size(), embeddingSize, hiddenSize})
	weights.randomize(random)
	return &trainer{
		Options: options, model: &Model{words, weights}, pass: weights.newPass(),
		gradient: newNetwork(weights.shape), optimiser: newAdam(len(weights.all)), random: random,
	}
}

// modelKnowing takes tokens that only other examples have as unknown, as it would those of a new build.
func (t *trainer) modelKnowing(examples []*example) *Model {
	known := vocabulary{ids: map[string]int{}}
	for token := range tokenCounts(examples) {
		known.ids[token] = t.model.vocabulary.ids[token]
	}
	return &Model{known, t.model.network}
}

func (t *trainer) learn(examples []*example, epochs int) {
	order := slices.Repeat(examples, 1+(leastStepsPerEpoch*batchSize-1)/len(examples))
	total := 0.0
	for _, e := range order {
		total += e.weights.sum()
	}
	scale := float64(len(order)) / total / batchSize
	for range epochs {
		rate := learningRate * (1 - float64(t.epoch)/float64(t.Epochs))
		t.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		loss := 0.0
		for batch := range slices.Chunk(order, batchSize) {
			clear(t.gradient.all)
			for _, e := range batch {
				loss += t.accumulate(e, scale)
			}
			t.optimiser.step(t.model.network.all, t.gradient.all, rate)
		}
		if t.epoch++; t.Progress != nil {
			t.Progress(t.epoch, loss/scale/total)
		}
	}
}

func (t *trainer) accumulate(e *example, scale float64) (loss float64) {
	sequence := t.model.vocabulary.encode(e.tokens)
	for i, token := range e.tokens {
		if token != frameBreak && t.random.Float64() < hiddenTokenShare {
			sequence[i] = unknownToken
		}
	}
	wanted := e.weights
	floats.Scale(scale, wanted[:])
	t.pass.forward(sequence)
	t.pass.backward(wanted[:], t.gradient)
	return t.pass.loss(wanted[:])
}
