package lifetime

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"

	"oakum.io/oakum/agent/internal/abi"
)

// Output i stands for abi.Lifetime(i + 1).
const classCount = abi.LifetimeCount - 1

// The LSTM's four blocks of rows: input, forget and output gates, then the candidate.
const gateCount = 4

// In tokens, before any training.
const longestMemory = 32

type shape struct{ tokens, embedding, hidden int }

// inputs counts what one step reads: a token's embedding, the last state, and a 1 for the biases.
func (s shape) inputs() int { return s.embedding + s.hidden + 1 }

func (s shape) weightCount() int {
	return s.tokens*s.embedding + gateCount*s.hidden*s.inputs() + classCount*(s.hidden+1)
}

// A network holds weights, or the gradient of the loss by each of them.
type network struct {
	shape
	all                       []float64 // backs the three matrices
	embeddings, gates, output blas64.General
}

func newNetwork(s shape) *network {
	n := &network{shape: s, all: make([]float64, s.weightCount())}
	rest := n.all
	take := func(rows, columns int) blas64.General {
		matrix := blas64.General{Rows: rows, Cols: columns, Stride: columns, Data: rest[:rows*columns]}
		rest = rest[rows*columns:]
		return matrix
	}
	n.embeddings = take(s.tokens, s.embedding)
	n.gates = take(gateCount*s.hidden, s.inputs())
	n.output = take(classCount, s.hidden+1)
	return n
}

func (n *network) randomize(random *rand.Rand) {
	fill := func(matrix blas64.General, deviation float64) {
		for i := range matrix.Data {
			matrix.Data[i] = deviation * random.NormFloat64()
		}
	}
	fill(n.embeddings, 1)
	fill(n.gates, 1/math.Sqrt(float64(n.inputs())))
	fill(n.output, 1/math.Sqrt(float64(n.hidden)))
	for i := range n.gates.Rows {
		floats.Scale(0.1, row(n.gates, i)[n.embedding:])
	}
	// Each cell starts as a moving average over some number of tokens. With open input gates the cells
	// would saturate, and the wrappers that most stacks share would drown the frames that matter.
	for cell := range n.hidden {
		bias := math.Log(1 + longestMemory*random.Float64())
		row(n.gates, cell)[n.inputs()-1], row(n.gates, n.hidden+cell)[n.inputs()-1] = -bias, bias
	}
}

func row(matrix blas64.General, i int) []float64 { return matrix.Data[i*matrix.Stride:][:matrix.Cols] }
func vector(values []float64) blas64.Vector {
	return blas64.Vector{N: len(values), Inc: 1, Data: values}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// A pass runs sequences through a network, one at a time, and keeps what backward needs of the last.
type pass struct {
	*network
	sequence []int
	steps    []step
	last     []float64 // the final state, and a 1
	chances  []float64 // by output
}

type step struct{ input, gates, cell, squashed []float64 }

func (n *network) newPass() *pass {
	return &pass{network: n, last: make([]float64, n.hidden+1), chances: make([]float64, classCount)}
}

func quarters(gates []float64) (input, forget, output, candidate []float64) {
	h := len(gates) / gateCount
	return gates[:h], gates[h : 2*h], gates[2*h : 3*h], gates[3*h:]
}

func (p *pass) cellBefore(t, i int) float64 {
	if t == 0 {
		return 0
	}
	return p.steps[t-1].cell[i]
}

// forward returns the chance of each output, valid until the next call.
func (p *pass) forward(sequence []int) []float64 {
	for len(p.steps) < len(sequence) {
		p.steps = append(p.steps, step{
			make([]float64, p.inputs()), make([]float64, gateCount*p.hidden), make([]float64, p.hidden), make([]float64, p.hidden),
		})
	}
	p.sequence = sequence
	clear(p.last)
	p.last[p.hidden] = 1
	for t, token := range sequence {
		s := &p.steps[t]
		copy(s.input, row(p.embeddings, token))
		copy(s.input[p.embedding:], p.last)
		blas64.Gemv(blas.NoTrans, 1, p.gates, vector(s.input), 0, vector(s.gates))
		input, forget, output, candidate := quarters(s.gates)
		for i := range p.hidden {
			input[i], forget[i], output[i], candidate[i] = sigmoid(input[i]), sigmoid(forget[i]), sigmoid(output[i]), math.Tanh(candidate[i])
			s.cell[i] = forget[i]*p.cellBefore(t, i) + input[i]*candidate[i]
			s.squashed[i] = math.Tanh(s.cell[i])
			p.last[i] = output[i] * s.squashed[i]
		}
	}
	blas64.Gemv(blas.NoTrans, 1, p.output, vector(p.last), 0, vector(p.chances))
	total := floats.LogSumExp(p.chances)
	for i, score := range p.chances {
		p.chances[i] = math.Exp(score - total)
	}
	return p.chances
}

// loss is the cross entropy of the last sequence, given the weight of each output among its labels.
func (p *pass) loss(wanted []float64) (loss float64) {
	for i, weight := range wanted {
		if weight > 0 {
			loss -= weight * math.Log(p.chances[i])
		}
	}
	return loss
}

// backward adds the gradient of loss(wanted) to into.
func (p *pass) backward(wanted []float64, into *network) {
	byScore := slices.Clone(p.chances)
	floats.Scale(floats.Sum(wanted), byScore)
	floats.Sub(byScore, wanted)
	blas64.Ger(1, vector(byScore), vector(p.last), into.output)

	byInput, byCell, byGates := make([]float64, p.inputs()), make([]float64, p.hidden), make([]float64, gateCount*p.hidden)
	byState := byInput[p.embedding:]
	blas64.Gemv(blas.Trans, 1, p.output, vector(byScore), 0, vector(byState))
	byInputGate, byForget, byOutput, byCandidate := quarters(byGates)
	for t, token := range slices.Backward(p.sequence) {
		s := &p.steps[t]
		input, forget, output, candidate := quarters(s.gates)
		for i := range p.hidden {
			byCell[i] += byState[i] * output[i] * (1 - s.squashed[i]*s.squashed[i])
			byOutput[i] = byState[i] * s.squashed[i] * output[i] * (1 - output[i])
			byInputGate[i] = byCell[i] * candidate[i] * input[i] * (1 - input[i])
			byForget[i] = byCell[i] * p.cellBefore(t, i) * forget[i] * (1 - forget[i])
			byCandidate[i] = byCell[i] * input[i] * (1 - candidate[i]*candidate[i])
			byCell[i] *= forget[i]
		}
		blas64.Ger(1, vector(byGates), vector(s.input), into.gates)
		blas64.Gemv(blas.Trans, 1, p.gates, vector(byGates), 0, vector(byInput))
		floats.Add(row(into.embeddings, token), byInput[:p.embedding])
	}
}
