package goheap

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// A variant is one way to build testdata/subject.
type variant struct {
	toolchain, arch string
	cgo             bool
	flags           string
}

func (v variant) String() string {
	return strings.Join(strings.Fields(fmt.Sprint(v.toolchain, " ", v.arch, " cgo=", v.cgo, " ", v.flags)), ",")
}

func (v variant) build(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "subject")
	command := exec.Command("go", slices.Concat([]string{"build", "-o", path}, strings.Fields(v.flags))...)
	command.Dir = "testdata/subject"
	command.Env = append(os.Environ(), "GOTOOLCHAIN="+cmp.Or(v.toolchain, "local"), "GOARCH="+v.arch, map[bool]string{true: "CGO_ENABLED=1", false: "CGO_ENABLED=0"}[v.cgo])
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return path
}

type subject struct {
	testing.TB
	pid    int
	input  io.WriteCloser
	output *bufio.Reader
	wait   func() error
	reader *process
	now    time.Time
}

func start(t testing.TB, sampleRate int, words ...string) *subject {
	command := exec.Command(words[0], words[1:]...)
	command.Env, command.Stderr = append(os.Environ(), fmt.Sprint("GODEBUG=memprofilerate=", sampleRate)), os.Stderr
	s := &subject{TB: t, input: must(command.StdinPipe())(t), output: bufio.NewReader(must(command.StdoutPipe())(t)), wait: command.Wait, now: time.Now()}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	s.pid = command.Process.Pid
	must(s.output.ReadString('\n'))(t)
	return s
}

func (s *subject) open(proc string) *subject {
	s.reader = must(open(proc, s.pid, Detail{Sites: 64}))(s)
	s.Cleanup(s.reader.close)
	return s
}

func (s *subject) do(commands ...string) (answer string) {
	for _, command := range commands {
		must(fmt.Fprintln(s.input, command))(s)
		answer = must(s.output.ReadString('\n'))(s)
	}
	return answer
}

// read takes each reading to be a second after the last.
func (s *subject) read() *abi.Snapshot {
	s.now = s.now.Add(time.Second)
	return must(s.reader.read(s.now))(s)
}

func markedLine(t testing.TB, mark string) int {
	before, _, found := strings.Cut(string(must(os.ReadFile("testdata/subject/main.go"))(t)), "// "+mark+"\n")
	if !found {
		t.Fatal("no line is marked", mark)
	}
	return strings.Count(before, "\n") + 1
}

// siteAt returns the site that blames a marked line, and its frames in words.
func siteAt(t testing.TB, snapshot *abi.Snapshot, mark string) (site abi.Site, frames []string) {
	t.Helper()
	sources := map[uint64]abi.Source{}
	for _, mapping := range snapshot.Mappings {
		sources[mapping.End] = mapping.Source
	}
	for _, site := range slices.Backward(snapshot.Sites) { // Goroutines come last.
		if blamed := sources[abi.LeakKey(site.Stack())[0]]; blamed.Line == markedLine(t, mark) && filepath.Base(blamed.File) == "main.go" {
			for _, word := range site.Stack() {
				frames = append(frames, fmt.Sprintf("%s:%d", sources[word].Function, sources[word].Line))
			}
			return site, frames
		}
	}
	t.Fatalf("no site is at %s, in state %v, among %v", mark, snapshot.Runtime.State, sources)
	return site, nil
}
