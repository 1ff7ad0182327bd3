package naming

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
	"unique"

	"oakum.io/oakum/agent/internal/symbolize"
)

const (
	// Names can be far longer than their addresses, so what one request may bring into the agent is capped.
	maxReplyBytes = 8 << 20
	// A container's modules share this many times Config.StepTime, however many they are.
	stepTimesPerRequest = 3
	// Dying can itself hang, on a file system that does not answer.
	exitTime = time.Second
)

var (
	errTooSlow    = errors.New("reading it took too long")
	errTooLarge   = errors.New("reading it takes more memory than the agent may use; try `oakum symbolize`")
	errChildEnded = errors.New("the process that read it failed")
)

// ask runs children until every step has had its chance, and returns nothing for those that ctx cut
// short. All symbol tables come first, so that functions have names even if DWARF proves too costly.
func (n *Namer) ask(ctx context.Context, held *files, missing map[symbolize.Module][]uint64) answers {
	steps := plan(missing)
	allowed := n.config.StepTime
	if n.config.Debuginfod != nil {
		allowed += n.config.Debuginfod.MaxTime
	}
	e := &exchange{namer: n, held: held, stepTime: allowed, replyBytes: maxReplyBytes, found: answers{}}
	limited, cancel := context.WithTimeoutCause(ctx, stepTimesPerRequest*allowed, errTooSlow)
	defer cancel()
	for len(steps) > 0 {
		done, err := e.runChild(limited, steps)
		if steps = steps[done:]; len(steps) == 0 {
			break
		}
		if ctx.Err() != nil {
			e.postpone(steps, ctx.Err())
			break
		}
		failed := steps[:1]
		if limited.Err() != nil || e.replyBytes == 0 {
			failed = steps
		}
		for _, s := range failed {
			e.record(s, nil, err)
		}
		n.config.Log.Warn("cannot name a module's functions and lines", "module", steps[0].Module.Path, "error", err)
		steps = steps[len(failed):]
	}
	return e.found
}

func plan(missing map[symbolize.Module][]uint64) []step {
	var tables, sources []step
	for _, module := range slices.SortedFunc(maps.Keys(missing), func(a, b symbolize.Module) int { return cmp.Compare(a.Path, b.Path) }) {
		offsets := slices.Compact(slices.Sorted(slices.Values(missing[module])))
		module.Path = unique.Make(module.Path).Value() // Cached frames must not keep a snapshot's strings alive.
		tables, sources = append(tables, step{module, offsets, false}), append(sources, step{module, offsets, true})
	}
	return append(tables, sources...)
}

// An exchange is the children's work on one request.
type exchange struct {
	namer      *Namer
	held       *files
	stepTime   time.Duration
	replyBytes int64 // that may still be read
	found      answers
}

// runChild returns how many steps were answered, and why no more.
func (e *exchange) runChild(ctx context.Context, steps []step) (done int, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var complaints firstBytes
	output, wait, err := e.start(ctx, steps, &complaints)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", errChildEnded, err)
	}
	context.AfterFunc(ctx, func() { _ = output.Close() })
	watchdog := time.AfterFunc(e.stepTime, func() { cancel(errTooSlow) })
	defer watchdog.Stop()

	limited := &io.LimitedReader{R: output, N: e.replyBytes}
	for replies := gob.NewDecoder(limited); done < len(steps); done++ {
		var r reply
		if replies.Decode(&r) != nil || len(r.Frames) != len(steps[done].Offsets) {
			break
		}
		watchdog.Reset(e.stepTime)
		var problem error
		if r.Problem != "" {
			problem = errors.New(r.Problem)
		}
		e.record(steps[done], r.Frames, problem)
	}
	e.replyBytes, err = limited.N, context.Cause(ctx)
	cancel(nil)
	ended := wait()
	switch {
	case done == len(steps) || err != nil:
		return done, err
	case e.replyBytes == 0 || ended && complaints.mention("out of memory", "cannot allocate memory"):
		return done, errTooLarge
	}
	return done, errChildEnded
}

// start runs a child, which is killed when ctx ends. wait reports whether it has ended.
func (e *exchange) start(ctx context.Context, steps []step, complaints io.Writer) (output io.ReadCloser, wait func() bool, err error) {
	var input bytes.Buffer
	config := e.namer.config
	if err := gob.NewEncoder(&input).Encode(request{steps, e.held != nil, config.Debuginfod, config.ChildBytes}); err != nil {
		return nil, nil, err
	}
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.Args, child.Env = []string{childName}, append(os.Environ(), "GOMAXPROCS=1", "GOTRACEBACK=none")
	child.Stdin, child.Stderr = &input, complaints
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if e.held != nil {
		copied, err := e.held.duplicate()
		if err != nil {
			return nil, nil, err
		}
		defer copied.close()
		child.ExtraFiles = []*os.File{copied.root, copied.process}
	}
	if output, err = child.StdoutPipe(); err == nil {
		err = child.Start()
	}
	return output, func() bool {
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			if _ = child.Wait(); child.ProcessState != nil {
				e.namer.cpuSeconds.Add((child.ProcessState.UserTime() + child.ProcessState.SystemTime()).Seconds())
			}
		}()
		select {
		case <-ended:
			return true
		case <-time.After(exitTime):
			return false
		}
	}, err
}

// record keeps the symbol table's names where a later step brings none.
func (e *exchange) record(s step, frames [][]symbolize.Frame, problem error) {
	if s.DebugInfo {
		e.namer.count(problem)
	}
	for i, offset := range s.Offsets {
		call := symbolize.Call{Module: s.Module, Offset: offset}
		if e.found[call] == nil {
			e.found[call] = &answer{frames: []symbolize.Frame{call.Unnamed()}}
		}
		a := e.found[call]
		a.problem, a.at = problem, time.Now()
		if frames != nil && len(frames[i]) > 0 {
			a.frames = frames[i]
			for j := range a.frames {
				a.frames[j].Module, a.frames[j].BuildID = s.Module.Path, s.Module.BuildID
			}
		}
	}
}

// postpone marks half-named calls as due at once: a caller's haste is no fault of the module.
func (e *exchange) postpone(steps []step, cause error) {
	for _, s := range steps {
		for _, offset := range s.Offsets {
			if a := e.found[symbolize.Call{Module: s.Module, Offset: offset}]; a != nil {
				a.problem, a.at = fmt.Errorf("there was no time to read it: %w", cause), time.Time{}
			}
		}
	}
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(more []byte) (int, error) {
	const kept = 1024
	*b = append(*b, more[:min(len(more), kept-len(*b))]...)
	return len(more), nil
}

func (b *firstBytes) mention(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(string(*b), phrase) })
}
