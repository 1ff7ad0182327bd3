//go:build scripts

package scripts

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/test/nodetest"
)

const python, ruby = "/usr/bin/python3", "/usr/bin/ruby"

var (
	more     = flag.String("interpreters", "", "paths of more Pythons and Rubies that oakum can read")
	declined = flag.String("declined", "", "paths of Pythons that it cannot")
	soak     = flag.Bool("soak", false, "run every leak, and the stress for longer")

	must = nodetest.Must
)

// An interpreter is the path of a Python or a Ruby.
type interpreter string

func (i interpreter) isRuby() bool { return strings.HasPrefix(filepath.Base(string(i)), "ruby") }

func (i interpreter) script(t testing.TB, name string) string {
	if i.isRuby() {
		return programPath(t, name+".rb")
	}
	return programPath(t, name+".py")
}

func programPath(t testing.TB, name string) string {
	path, err := filepath.Abs(filepath.Join("programs", name))
	must(t, err)
	return path
}

func forEach(t *testing.T, paths string, test func(*testing.T, interpreter)) {
	t.Parallel()
	for path := range strings.FieldsSeq(paths) {
		t.Run(filepath.Base(filepath.Dir(filepath.Dir(path)))+"-"+filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			test(t, interpreter(path))
		})
	}
}

func forEachInterpreter(t *testing.T, test func(*testing.T, interpreter)) {
	forEach(t, python+" "+ruby+" "+*more, test)
}

func preloaded(t testing.TB, library string, settings ...string) []string {
	return append(settings, "LD_PRELOAD="+nodetest.Built(t, library), "OAKUM_SPILL_ENCRYPTION=off")
}

// A program and its children end with the test.
type program struct {
	*exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader // with its errors
}

func start(t testing.TB, environment []string, command ...string) *program {
	t.Helper()
	p := &program{Cmd: exec.CommandContext(t.Context(), command[0], command[1:]...)}
	p.Env = append([]string{"LC_ALL=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1", "OPENBLAS_NUM_THREADS=1"}, environment...)
	p.Dir, p.SysProcAttr = "programs", &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return syscall.Kill(-p.Process.Pid, syscall.SIGKILL) }
	output, err := p.StdoutPipe()
	must(t, err)
	p.output, p.Stderr = bufio.NewReader(output), p.Stdout
	p.input, err = p.StdinPipe()
	must(t, err)
	must(t, p.Start())
	t.Cleanup(func() { _ = p.Wait() })
	return p
}

func (p *program) line(t testing.TB) string {
	t.Helper()
	line, err := p.output.ReadString('\n')
	if err != nil {
		t.Fatalf("the program ended after %q: %v", line, p.Wait())
	}
	return line
}

// finish returns the rest of the output, and how the program ended.
func (p *program) finish(t testing.TB) string {
	t.Helper()
	_ = p.input.Close()
	rest, err := io.ReadAll(p.output)
	must(t, err)
	return fmt.Sprintf("%sended with %v", rest, p.Wait())
}

func (p *program) snapshot() (*abi.Snapshot, error) { return process.PID(p.Process.Pid).Snapshot() }

// oakum returns what a command says of the program, notes included.
func (p *program) oakum(t testing.TB, command string, flags ...string) (output, notes string) {
	t.Helper()
	var errors strings.Builder
	run := exec.CommandContext(t.Context(), nodetest.Built(t, "bin/oakum"), append([]string{command, strconv.Itoa(p.Process.Pid)}, flags...)...)
	run.Stderr = &errors
	raw, err := run.Output()
	if err != nil {
		t.Fatalf("oakum %s: %v: %s", command, err, &errors)
	}
	return string(raw), errors.String()
}

func (p *program) leaks(t testing.TB) []*agentv1.Site {
	t.Helper()
	var leaks agentv1.Leaks
	output, _ := p.oakum(t, "leaks", "--json")
	must(t, json.Unmarshal([]byte(output), &leaks))
	return leaks.Sites
}

// blamed returns the line that a site is put down to.
func blamed(snapshot *abi.Snapshot, site *abi.Site) abi.Source {
	if line := abi.BlamedLine(site.Stack()); line >= 0 {
		if at := slices.IndexFunc(snapshot.Mappings, func(m abi.Mapping) bool { return m.End == site.Frames[line] }); at >= 0 {
			return snapshot.Mappings[at].Source
		}
	}
	return abi.Source{}
}

// marked returns the number of the line that ends in a comment.
func marked(t testing.TB, path, comment string) int {
	t.Helper()
	source, err := os.ReadFile(path)
	must(t, err)
	before, _, found := strings.Cut(string(source), "# "+comment+"\n")
	if !found {
		t.Fatalf("no line of %s is marked %q", path, comment)
	}
	return 1 + strings.Count(before, "\n")
}

// within tries every two seconds, and returns how long it took.
func within(t testing.TB, limit time.Duration, check func() error) time.Duration {
	t.Helper()
	for began := time.Now(); ; time.Sleep(2 * time.Second) {
		err := check()
		if err == nil {
			return time.Since(began).Round(time.Second)
		}
		if time.Since(began) > limit {
			t.Fatalf("after %v: %v", limit, err)
		}
	}
}
