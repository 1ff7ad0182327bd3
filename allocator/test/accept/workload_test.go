//go:build accept

package accept

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

const (
	defaultSpillDirectory = "/var/tmp"

	hotSet   = 8 * mib
	leakRate = 30e6 // bytes a second
	headroom = 64 * mib
)

// A launch says how to start workloads/leaker.cc. By default it runs under oakum with no settings.
type launch struct {
	shape    string   // its arguments
	settings []string // environment variables
	glibc    bool     // without the library
	through  []string // a command that runs it
	user     uint32   // if not 0, start it as this user
}

func (l launch) with(settings ...string) launch {
	l.settings = slices.Concat(l.settings, settings)
	return l
}

func memoryTarget(target size) string { return fmt.Sprintf("OAKUM_MEMORY_TARGET=%d", int64(target)) }

const (
	staleAfter        = 5 * time.Second
	defaultStaleAfter = 2 * time.Minute

	// Either one asks for spilling, though there is room.
	soonStale    = "OAKUM_STALE_AFTER=5s"
	usuallyStale = "OAKUM_STALE_AFTER=2m"

	spillDirIsSet = "OAKUM_SPILL_DIR="
)

// A workload is a running leaker, or a child that it forked.
type workload struct {
	t              *testing.T
	pid            int
	spillDirectory string
	commands       *os.File
	answers        *os.File
	reader         *bufio.Reader
	child          *workload // ready for fork
	stop           func() error
}

// start launches a workload and gives it its hot set.
func start(t *testing.T, l launch) *workload {
	t.Helper()
	w := startEmpty(t, l)
	w.ask("hot", hotSet)
	return w
}

func startEmpty(t *testing.T, l launch) *workload {
	t.Helper()
	arguments := slices.Concat(l.through, []string{program("leaker")}, strings.Fields(l.shape))
	cmd := exec.Command(arguments[0], arguments[1:]...)
	cmd.Env = append([]string{"LC_ALL=C"}, l.settings...)
	if !l.glibc {
		cmd.Env = append(cmd.Env, "LD_PRELOAD="+program("liboakum.so"))
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if l.user != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: l.user, Gid: l.user}
	}
	spillDirectory := defaultSpillDirectory
	for _, setting := range l.settings {
		if directory, ok := strings.CutPrefix(setting, spillDirIsSet); ok {
			spillDirectory = directory
		}
	}

	w, ends := connect(t, spillDirectory)
	w.child, cmd.ExtraFiles = connect(t, spillDirectory)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = ends[0], ends[1], t.Output()
	must(t, cmd.Start())
	for _, end := range slices.Concat(ends, cmd.ExtraFiles) {
		must(t, end.Close())
	}
	w.stop = func() error {
		if cmd.ProcessState != nil {
			return nil
		}
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		return cmd.Wait()
	}
	t.Cleanup(func() { _ = w.stop() })
	w.pid = int(w.answer("start"))
	return w
}

// connect also returns the far ends of the workload's two pipes.
func connect(t *testing.T, spillDirectory string) (*workload, []*os.File) {
	t.Helper()
	input, commands, err := os.Pipe()
	must(t, err)
	answers, output, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _, _ = commands.Close(), answers.Close() })
	return &workload{
		t: t, spillDirectory: spillDirectory,
		commands: commands, answers: answers, reader: bufio.NewReader(answers),
	}, []*os.File{input, output}
}

func (w *workload) ask(command string, arguments ...int64) int64 {
	w.t.Helper()
	for _, argument := range arguments {
		command += " " + strconv.FormatInt(argument, 10)
	}
	// If this fails, the missing answer says why.
	_, _ = io.WriteString(w.commands, command+"\n")
	return w.answer(command)
}

func (w *workload) answer(command string) int64 {
	w.t.Helper()
	must(w.t, w.answers.SetReadDeadline(time.Now().Add(5*patience)))
	var number int64
	if _, err := fmt.Fscanln(w.reader, &number); err != nil {
		if w.stop != nil {
			err = fmt.Errorf("%w; %w", err, w.stop())
		}
		w.t.Fatalf("workload %d did not answer %q: %v", w.pid, command, err)
	}
	return number
}

// startLeak returns a function that waits for the leak to finish.
func (w *workload) startLeak(bytes size, perSecond int64) (wait func()) {
	w.t.Helper()
	began, queuedBefore := time.Now(), w.queuedForCPU()
	total := w.ask("leak", int64(bytes), perSecond) + int64(bytes)
	return func() {
		w.t.Helper()
		planned := time.Duration(float64(bytes) / float64(perSecond) * float64(time.Second))
		for w.ask("leaked") < total {
			if time.Since(began) > 2*planned+patience {
				w.t.Fatalf("the leak should take %v, and is not done after %v", planned, time.Since(began))
			}
			time.Sleep(100 * time.Millisecond)
		}
		w.t.Logf("leaked %v at %.1f MB/s (asked: %.1f)",
			bytes, float64(bytes)/time.Since(began).Seconds()/1e6, float64(perSecond)/1e6)
		// Staying flat by holding the program back would be no success. A busy machine is excused.
		late, queued := time.Since(began)-planned, w.queuedForCPU()-queuedBefore
		if late-queued > planned/4+5*time.Second {
			w.t.Errorf("the leak ended %v late, of which only %v was spent waiting for a core", late, queued)
		}
	}
}

// queuedForCPU is how long the workload's main thread has been ready to run without a core.
func (w *workload) queuedForCPU() time.Duration {
	w.t.Helper()
	process, err := procfs.NewProc(w.pid)
	must(w.t, err)
	times, err := process.Schedstat()
	must(w.t, err)
	return time.Duration(times.WaitingNanoseconds)
}

func (w *workload) leak(bytes size, perSecond int64) {
	w.t.Helper()
	w.startLeak(bytes, perSecond)()
}

// verify has the workload check every byte, by loads and through write() and read().
func (w *workload) verify(leaked size) {
	w.t.Helper()
	began := time.Now()
	if checked := size(w.ask("verify")); checked < leaked {
		w.t.Fatalf("only %v of %v was checked", checked, leaked)
	}
	w.t.Logf("%v read back intact in %.1f s", leaked, time.Since(began).Seconds())
}

func (w *workload) fork() *workload {
	w.t.Helper()
	w.ask("fork")
	w.child.pid = int(w.child.answer("fork"))
	return w.child
}

// flatLevel is the footprint to stay under: 64 MiB above that of the same program without a leak.
// That is measured under glibc, so that the allocator's own fixed costs count against it.
func flatLevel(t *testing.T, shape string) size {
	t.Helper()
	w := start(t, launch{shape: shape, glibc: true})
	time.Sleep(300 * time.Millisecond)
	leakFree := w.footprint().total()
	_ = w.stop()
	t.Logf("leak-free footprint: %v", leakFree)
	return leakFree + headroom
}
