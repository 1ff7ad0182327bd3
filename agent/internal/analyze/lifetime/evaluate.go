package lifetime

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"oakum.io/oakum/agent/internal/abi"
)

// Evaluation compares three ways to predict the classes of some measured sites.
type Evaluation struct {
	Sites   int            `json:"sites"`
	Classes map[string]int `json:"sites_by_class"`
	// KnownStacks is the share of sites whose stack was among those learnt.
	KnownStacks float64 `json:"known_stacks"`

	Model Score `json:"model"`
	// Lookup answers as for the same stack and size, or else the same stack, or else as Majority.
	Lookup Score `json:"lookup_table"`
	// Majority always answers with the class of the most sites learnt.
	Majority Score `json:"majority"`
}

// Score is an accuracy with each site counted once, and once for each of its allocations.
type Score struct {
	BySite       Accuracy `json:"by_site"`
	ByAllocation Accuracy `json:"by_allocation"`
}

// Accuracy holds shares from 0 to 1. Giving no prediction counts as a miss in both.
type Accuracy struct {
	Exact     float64 `json:"exact"`
	WithinOne float64 `json:"within_one"`
}

func evaluate(model *Model, learnt, tested []*example) *Evaluation {
	table := newLookupTable(learnt)
	var sites, allocations tally
	for _, e := range tested {
		sites.add(&e.sites)
		allocations.add(&e.allocations)
	}
	score := func(predict func(*example) abi.Lifetime) (s Score) {
		for _, e := range tested {
			class := predict(e)
			s.BySite.add(class, &e.sites)
			s.ByAllocation.add(class, &e.allocations)
		}
		return Score{s.BySite.shareOf(sites.sum()), s.ByAllocation.shareOf(allocations.sum())}
	}
	predict := model.predictor()
	result := &Evaluation{
		Sites: int(sites.sum()), Classes: map[string]int{},
		Model:    score(func(e *example) abi.Lifetime { return predict(e.tokens) }),
		Lookup:   score(table.predict),
		Majority: score(func(*example) abi.Lifetime { return table.all.largest() }),
	}
	for i, count := range sites {
		result.Classes[abi.Lifetime(i+1).String()] = int(count)
	}
	for _, e := range tested {
		if table.byStack[e.stack()] != nil {
			result.KnownStacks += e.sites.sum()
		}
	}
	result.KnownStacks /= sites.sum()
	return result
}

func (a *Accuracy) add(predicted abi.Lifetime, measured *tally) {
	if !predicted.Known() {
		return
	}
	output := int(predicted) - 1
	a.Exact += measured[output]
	for _, count := range measured[max(output-1, 0):min(output+2, classCount)] {
		a.WithinOne += count
	}
}

func (a *Accuracy) shareOf(total float64) Accuracy {
	return Accuracy{a.Exact / max(total, 1), a.WithinOne / max(total, 1)}
}

type lookupTable struct {
	bySite, byStack map[string]*tally
	all             tally
}

func newLookupTable(examples []*example) *lookupTable {
	table := &lookupTable{bySite: map[string]*tally{}, byStack: map[string]*tally{}}
	for _, e := range examples {
		table.bySite[e.key] = &e.sites
		table.byStack[e.stack()] = cmp.Or(table.byStack[e.stack()], new(tally))
		table.byStack[e.stack()].add(&e.sites)
		table.all.add(&e.sites)
	}
	return table
}

func (t *lookupTable) predict(e *example) abi.Lifetime {
	return cmp.Or(t.bySite[e.key], t.byStack[e.stack()], &t.all).largest()
}

var classNames = [classCount]string{"10 ms", "100 ms", "1 s", "10 s", "100 s", "1000 s", "longer", "immortal"}

// WriteTable lays the evaluation out for people.
func (e *Evaluation) WriteTable(out io.Writer, title string) error {
	var classes []string
	for i, name := range classNames {
		if count := e.Classes[abi.Lifetime(i+1).String()]; count > 0 {
			classes = append(classes, fmt.Sprintf("%s: %d", name, count))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "%s: %d sites, %.0f%% with a stack that was learnt (%s)\n", title, e.Sites, 100*e.KnownStacks, strings.Join(classes, ", "))
	fmt.Fprintln(table, "  \tSITES EXACT\tWITHIN ONE\tALLOCATIONS EXACT\tWITHIN ONE")
	line := func(name string, s Score) {
		fmt.Fprintf(table, "  %s\t%.1f%%\t%.1f%%\t%.1f%%\t%.1f%%\n", name,
			100*s.BySite.Exact, 100*s.BySite.WithinOne, 100*s.ByAllocation.Exact, 100*s.ByAllocation.WithinOne)
	}
	line("model", e.Model)
	line("lookup table", e.Lookup)
	line("majority guess", e.Majority)
	return table.Flush()
}
