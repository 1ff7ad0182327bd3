package trace

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/source/trace/bpftrace"
)

// tracing returns a Tracer that serves Growth, and does not watch.
func (n *node) tracing() *Tracer {
	n.cgroup(podCgroup + webID)
	tracer := New(n.config)
	tracer.host.Store(new(n.host()))
	return tracer
}

func (n *node) grow(output string) *agentv1.Growth {
	n.Helper()
	n.standIn("cat output", "output", output)
	growth, err := n.tracing().Growth(n.Context(), web, time.Second)
	must(n, err)
	return growth
}

func sampled(time, call, address, bytes int) string {
	return printf("sample %d 7 %d %d %d 1 128 0", time, call, address, bytes)
}

func TestBpftraceGetsTheProgramAsItIsAndTwoNumbers(t *testing.T) {
	t.Setenv("A_SECRET", "of the agent")
	n := newNode(t)
	n.standIn(`{ echo "$A_SECRET$*"; cat; } >given; cat output`, "output", printf("total 0 0"))
	_, err := n.tracing().Growth(t.Context(), web, 12400*time.Millisecond)
	must(t, err)
	given, err := os.ReadFile(filepath.Dir(n.config.Bpftrace) + "/given")
	must(t, err)
	if want := fmt.Sprintf("--no-warnings -f json - %s 12\n%s", n.cgroup(podCgroup+webID), bpftrace.Growth); string(given) != want {
		t.Errorf("got %.80s, want %.80s", given, want)
	}
}

func TestARecordedTraceGivesWholeStacks(t *testing.T) {
	r := recording{samples: map[uint64]*sample{}}
	must(t, readMessages(strings.NewReader(recorded(t, "growth.json")), r.handle))
	if !r.finished || r.incomplete || r.grown == 0 || len(r.samples) == 0 {
		t.Fatalf("%+v", r)
	}
	for _, s := range r.samples {
		if len(s.thread.Stack) != stackBytes || callNames[s.call] == "" || s.thread.SP-s.thread.StackAddress >= chunkBytes {
			t.Errorf("call %d has %d bytes of stack from %#x", s.call, len(s.thread.Stack), s.thread.StackAddress)
		}
	}
}

func TestOnlyMemoryThatIsStillMappedCountsAsKept(t *testing.T) {
	const mmap, mremap, here, there, unmapped = 9, 25, 0x1000, 0x5000, 0x9000
	gone := func(time, from, to int) string { return printf("moved %d 7 %d %d", time, from, to) }
	for name, c := range map[string]struct {
		output string
		kept   uint64
	}{
		"left alone":               {sampled(1, mmap, here, 1), 1},
		"unmapped":                 {sampled(1, mmap, here, 1) + gone(2, here, 0), 0},
		"unmapped, printed first":  {gone(2, here, 0) + sampled(1, mmap, here, 1), 0},
		"unmapped with others":     {sampled(1, mmap, unmapped, 1), 0},
		"its address used again":   {sampled(1, mmap, here, 1) + gone(2, here, 0) + sampled(3, mmap, here, 10), 10},
		"mapped over":              {sampled(1, mmap, here, 1) + sampled(2, mmap, here, 10), 10},
		"grown in place":           {sampled(1, mmap, here, 1) + sampled(2, mremap, here, 10), 11},
		"moved":                    {sampled(1, mmap, unmapped, 1) + gone(2, unmapped, there) + sampled(2, mremap, there, 10), 11},
		"moved, then unmapped":     {sampled(1, mmap, here, 1) + gone(2, here, there) + sampled(2, mremap, there, 10) + gone(3, there, 0), 0},
		"a break that rises":       {sampled(1, brkCall, here, 1) + sampled(2, brkCall, there, 10), 11},
		"a break that has dropped": {sampled(1, brkCall, there, 1) + sampled(2, brkCall, here, 10), 10},
	} {
		n := newNode(t)
		n.source.pids = []int{7}
		write(t, n.config.Proc+"/7/maps", "1000-8000 rw-p 00000000 00:00 0\n")
		var kept uint64
		for _, stack := range n.grow(c.output + printf("total 11 0")).Stacks {
			kept += stack.KeptBytes
		}
		if kept != c.kept {
			t.Errorf("%s: %d bytes are kept, want %d", name, kept, c.kept)
		}
	}
}

func TestAProcessThatIsNoLongerTheContainersIsNotLookedAt(t *testing.T) {
	n := newNode(t)
	write(t, n.config.Proc+"/7/maps", "0-8000 rwxp 00000000 00:00 0   /of/another/pod\n")
	growth := n.grow(sampled(1, 9, 0x1000, 1) + printf("total 1 0"))
	if text := fmt.Sprint(growth); strings.Contains(text, "another") || growth.Stacks[0].KeptBytes != 0 || !strings.Contains(text, "have ended") {
		t.Error(text)
	}
}

func TestWhatATraceMissesIsSaid(t *testing.T) {
	var flood strings.Builder
	for time := range maxSamples + 1 {
		flood.WriteString(sampled(time, 9, 0x1000*time, 1))
	}
	for output, want := range map[string]string{
		`{"type": "lost_events", "data": {"events": 3}}` + "\n" + printf("total 0 0"): "lost",
		flood.String() + printf("total 0 0"):                                          "lost",
		printf("total 4096 2048"):                                                     "2.0 KiB",
	} {
		if notes := newNode(t).grow(output).Notes; !strings.Contains(fmt.Sprint(notes), want) {
			t.Errorf("%q lacks %q", notes, want)
		}
	}
}

func TestATraceThatCannotRunSaysWhy(t *testing.T) {
	for want, c := range map[string]struct {
		is       error
		key      agentv1.Key
		duration time.Duration
		arrange  func(*node)
	}{
		"tracing.enabled":    {report.ErrNoStats, web, time.Second, func(n *node) { n.config.Bpftrace = "" }},
		"no_privilege":       {report.ErrNoStats, web, time.Second, func(n *node) { n.standIn("cat said >&2; exit 1", "said", recorded(n, "paranoid.txt")) }},
		"not found":          {report.ErrNotFound, agentv1.Key{}, time.Second, func(*node) {}},
		"from 1s to 1m":      {nil, web, time.Hour, func(*node) {}},
		"before the trace":   {nil, web, time.Second, func(*node) {}},
		"not 128 bytes":      {nil, web, time.Second, func(n *node) { n.standIn("cat output", "output", printf("stack 1 0 73 65 63")) }},
		"in place of a numb": {nil, web, time.Second, func(n *node) { n.standIn("cat output", "output", printf("total -1 0")) }},
	} {
		n := newNode(t)
		n.standIn("true")
		c.arrange(n)
		if _, err := n.tracing().Growth(t.Context(), c.key, c.duration); err == nil || !strings.Contains(err.Error(), want) || c.is != nil && !errors.Is(err, c.is) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOneTraceRunsAtATimeAndEndsWithItsCaller(t *testing.T) {
	n := newNode(t)
	n.standIn("echo $$ >pid.new; mv pid.new pid; exec sleep 600")
	tracer := n.tracing()
	ctx, hangUp := context.WithCancel(t.Context())
	first := make(chan error)
	go func() {
		_, err := tracer.Growth(ctx, web, time.Minute)
		first <- err
	}()
	var pid []byte
	for deadline := time.Now().Add(time.Minute); len(pid) == 0 && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		pid, _ = os.ReadFile(filepath.Dir(n.config.Bpftrace) + "/pid")
	}
	brief, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	if _, err := tracer.Growth(brief, web, time.Second); !errors.Is(err, report.ErrBusy) {
		t.Errorf("the second trace: %v", err)
	}
	hangUp()
	if err := <-first; !errors.Is(err, context.Canceled) {
		t.Errorf("the first trace: %v", err)
	}
	if _, err := os.Stat("/proc/" + strings.TrimSpace(string(pid))); err == nil {
		t.Errorf("process %q lives on", pid)
	}
	n.standIn("cat output", "output", printf("total 0 0"))
	_, err := tracer.Growth(t.Context(), web, time.Second)
	must(t, err)
}

func TestDamagedOutputNeverMakesASampleLargerThanItsLimit(t *testing.T) {
	lines := strings.SplitAfter(recorded(t, "growth.json"), "\n")
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		r := recording{samples: map[uint64]*sample{}}
		for range 3 * len(lines) {
			line := []byte(lines[random.IntN(len(lines))])
			if len(line) > 0 && random.IntN(4) == 0 {
				line[random.IntN(len(line))] = "0 9\"x"[random.IntN(5)]
			}
			_ = readMessages(strings.NewReader(string(line)), r.handle)
		}
		for _, samples := range r.settle() {
			for _, s := range samples {
				if len(s.thread.Stack) > stackBytes {
					t.Fatalf("a stack has %d bytes", len(s.thread.Stack))
				}
			}
		}
	}
}
