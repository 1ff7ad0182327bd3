package lifetime

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"oakum.io/oakum/agent/internal/abi"
)

// MaxExamples limits the distinct sites that are learnt from, and so the time and memory that it takes.
const MaxExamples = 100_000

// ErrTooManyExamples is the error of Add past MaxExamples.
var ErrTooManyExamples = fmt.Errorf("the profiles hold more than %d distinct sites; give fewer, or train one model for each program", MaxExamples)

// Measurement is a site as one profile saw it.
type Measurement struct {
	Site
	Class                abi.Lifetime
	Samples, Allocations uint64
}

// Examples gathers measurements. The zero value is empty.
type Examples struct {
	byKey map[string]*example
}

// An example stands for all the sites that have the same tokens, which no model can tell apart.
type example struct {
	key                string
	tokens             []string
	sites, allocations tally
	// Llama weights a site by how often it was sampled. The logarithm keeps rare sites in the picture.
	weights tally
}

// A tally has a figure for each of the network's outputs.
type tally [classCount]float64

func (t *tally) add(other *tally)      { floats.Add(t[:], other[:]) }
func (t *tally) sum() float64          { return floats.Sum(t[:]) }
func (t *tally) largest() abi.Lifetime { return abi.Lifetime(floats.MaxIdx(t[:]) + 1) }

// Add ignores a site whose class is not known.
func (e *Examples) Add(m Measurement) error {
	if !m.Class.Known() {
		return nil
	}
	key := strings.Join(m.tokens(), " ")
	found := e.byKey[key]
	if found == nil {
		if len(e.byKey) == MaxExamples {
			return ErrTooManyExamples
		}
		if e.byKey == nil {
			e.byKey = map[string]*example{}
		}
		// Tokens that point into the key keep no profile alive.
		found = &example{key: key, tokens: strings.Split(key, " ")}
		e.byKey[key] = found
	}
	found.sites[m.Class-1]++
	found.allocations[m.Class-1] += float64(m.Allocations)
	found.weights[m.Class-1] += 1 + math.Log10(float64(max(m.Samples, 1)))
	return nil
}

// sorted does not depend on the order of the profiles.
func (e *Examples) sorted() []*example {
	return slices.SortedFunc(maps.Values(e.byKey), func(a, b *example) int { return strings.Compare(a.key, b.key) })
}

// stack is the key without the size.
func (e *example) stack() string { return e.key[:len(e.key)-len(e.tokens[len(e.tokens)-1])] }
