package usage

import (
	"maps"
	"slices"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

// Process is what is known of one process. It needs a Snapshot, a Usage or both.
type Process struct {
	PID      int
	Snapshot *abi.Snapshot // with its Survey, if there is one
	Usage    *abi.Usage
	Leaks    []analyze.Leak
	Frames   [][]symbolize.Frame // for each of Stacks
	Notes    []string
}

// Stacks returns what needs a name, with Mappings. Each is one address, so that none is named twice.
func (p *Process) Stacks() [][]uint64 {
	addresses := p.addresses()
	stacks := make([][]uint64, len(addresses))
	for i := range addresses {
		stacks[i] = addresses[i : i+1]
	}
	return stacks
}

func (p *Process) addresses() []uint64 {
	set := map[uint64]bool{}
	add := func(stack ...uint64) {
		for _, address := range stack {
			set[address] = true
		}
	}
	if p.Snapshot != nil {
		for i := range p.Snapshot.Sites {
			add(p.Snapshot.Sites[i].Stack()...)
		}
	}
	for _, leak := range p.Leaks {
		add(leak.Stack...)
	}
	if p.Usage != nil {
		for i := range p.Usage.Sites {
			add(p.Usage.Stack(i)...)
			if vtable := p.Usage.Sites[i].Vtable; vtable != 0 {
				add(vtable)
			}
		}
	}
	return slices.Sorted(maps.Keys(set))
}

func (p *Process) mostSites() int {
	most := len(p.Leaks)
	if p.Snapshot != nil {
		most += len(p.Snapshot.Sites)
	}
	if p.Usage != nil {
		most += len(p.Usage.Sites)
	}
	return most
}

// Mappings returns the modules of the process, and one more for each vtable that lies past their code.
func (p *Process) Mappings() []abi.Mapping {
	// No module's data ends further past its code than this. Code that is in no module lies elsewhere.
	const reach = 1 << 28
	var mappings []abi.Mapping
	if p.Snapshot != nil {
		mappings = append(mappings, p.Snapshot.Mappings...)
	}
	if p.Usage == nil {
		return mappings
	}
	mappings = append(mappings, p.Usage.Mappings...)
	starts := map[uint64]abi.Mapping{}
	for _, mapping := range mappings {
		starts[mapping.Start] = mapping
	}
	order := slices.Sorted(maps.Keys(starts))
	seen := map[uint64]bool{0: true}
	for i := range p.Usage.Sites {
		vtable := p.Usage.Sites[i].Vtable
		if after, _ := slices.BinarySearch(order, vtable); !seen[vtable] && after > 0 {
			if module := starts[order[after-1]]; vtable > module.End && vtable-module.End < reach {
				module.Start, module.End = vtable-1, vtable
				mappings = append(mappings, module)
			}
		}
		seen[vtable] = true
	}
	return mappings
}

// Name fills in Frames, and notes the first few modules that could not be read.
func (p *Process) Name(names symbolize.Namer, detail report.Detail) {
	frames, problems := names.Stacks(p.Mappings(), p.Stacks())
	p.Frames, p.Notes = frames, append(p.Notes, report.MissingSymbols(problems, detail.SymbolNotes)...)
}
