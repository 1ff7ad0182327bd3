package trace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
	"oakum.io/oakum/agent/internal/symbolize/unwind"
)

const (
	maxStacks    = 20
	maxProcesses = 16
	maxNotes     = 16
	unwindTime   = 30 * time.Second
)

// An explainer turns a recording's samples into named stacks.
type explainer struct {
	proc        string
	containerID string
	pids        []int
	namer       *isolated.Namer

	stacks map[string]*agentv1.GrowthStack
	notes  map[string]bool
}

func (e *explainer) explain(ctx context.Context, r *recording) ([]*agentv1.GrowthStack, []string) {
	e.stacks, e.notes = map[string]*agentv1.GrowthStack{}, map[string]bool{}
	if r.incomplete {
		e.note("Some events were lost, so the figures are less sure than usual.")
	}
	if r.unsampled > 0 {
		e.note("%s was mapped in bursts too dense to sample, and is in no stack.", report.Size(r.unsampled))
	}
	names := e.namer.NewContainer()
	defer names.Close()
	_ = names.Attach(e.containerID, e.pids) // Resolve says so if it has no files.

	byProcess := r.settle()
	for rank, pid := range slices.SortedFunc(maps.Keys(byProcess), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(len(byProcess[b]), len(byProcess[a])), cmp.Compare(a, b))
	}) {
		if rank < maxProcesses && slices.Contains(e.pids, int(pid)) && e.addProcess(ctx, names, pid, byProcess[pid]) {
			continue
		}
		e.note("Processes that have ended, and all but the %d busiest, have no stack and count as keeping nothing.", maxProcesses)
		for _, s := range byProcess[pid] {
			e.add(s, false, nil)
		}
	}
	stacks := e.worst()
	return stacks, slices.Sorted(maps.Keys(e.notes))
}

func (e *explainer) addProcess(ctx context.Context, names *isolated.Container, pid uint64, samples []*sample) bool {
	process, err := unwind.Open(filepath.Join(e.proc, strconv.FormatUint(pid, 10)))
	if err != nil {
		return false
	}
	defer process.Close()
	deadline := time.Now().Add(unwindTime)
	addresses := make([][]uint64, len(samples))
	for i, s := range samples {
		if ctx.Err() != nil || time.Now().After(deadline) {
			e.note("There was no time to unwind some stacks.")
			break
		}
		var guessed bool
		if addresses[i], guessed = process.Unwind(s.thread); guessed {
			e.note("Some code, such as musl's, has no unwind table. Its frames are left out, and its caller is a guess.")
		}
	}
	frames, problems := names.Awaited(ctx).Stacks(process.Mappings(), addresses)
	for _, note := range report.MissingSymbols(problems, maxNotes) {
		e.note("%s", note)
	}
	for i, s := range samples {
		e.add(s, process.Writable(s.address), report.NewStack(frames[i]))
	}
	return true
}

// add merges by name, so that workers with different address layouts share their stacks.
func (e *explainer) add(s *sample, kept bool, frames []*agentv1.Frame) {
	key := fmt.Sprint(s.call)
	for _, f := range frames {
		key += fmt.Sprintln("", f.Function, f.File, f.Line, f.Module, f.Offset, f.BuildId, f.Inlined)
	}
	stack := e.stacks[key]
	if stack == nil {
		stack = &agentv1.GrowthStack{Call: callNames[s.call], Stack: frames}
		e.stacks[key] = stack
	}
	stack.Samples++
	stack.Bytes += s.bytes
	if kept {
		stack.KeptBytes += s.bytes
	}
}

func (e *explainer) worst() []*agentv1.GrowthStack {
	stacks := []*agentv1.GrowthStack{}
	for _, key := range slices.Sorted(maps.Keys(e.stacks)) {
		stacks = append(stacks, e.stacks[key])
	}
	slices.SortStableFunc(stacks, func(a, b *agentv1.GrowthStack) int {
		return cmp.Or(cmp.Compare(b.KeptBytes, a.KeptBytes), cmp.Compare(b.Bytes, a.Bytes))
	})
	if len(stacks) > maxStacks {
		e.notes[fmt.Sprintf("These are the first %d of %d stacks.", maxStacks, len(stacks))] = true
	}
	return stacks[:min(len(stacks), maxStacks)]
}

func (e *explainer) note(format string, arguments ...any) {
	if len(e.notes) < maxNotes {
		e.notes[fmt.Sprintf(format, arguments...)] = true
	}
}
