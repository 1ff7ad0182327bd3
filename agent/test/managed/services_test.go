//go:build managed

package managed

import (
	"bufio"
	"bytes"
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
	"testing"
)

const root = "../../.."

var (
	nodes = flag.String("nodes", "node", "the node programs to test")
	javas = flag.String("javas", "java", "the java programs to test")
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

func built(path string) string {
	path, _ = filepath.Abs(filepath.Join(root, path))
	return path
}

// A service is one way to start one of the programs.
type service struct {
	name, source string
	leaks        []string
	words        []string
	stress       []string // nil for Go, whose stress test is beside its reader
	// Go is read from outside, by a command that watches it.
	isGo bool
}

func goService(program string) service {
	return service{
		name: "go", source: "go/main.go", leaks: []string{"cache", "labels", "events", "goroutines"},
		words: []string{built("build/managed/" + program)}, isGo: true,
	}
}

func nodeService(node string) service {
	script := func(name string) []string { return []string{node, "--expose-gc", built("build/managed/node/" + name)} }
	return service{
		name: "node", source: "node/shop.js", leaks: []string{"cache", "listeners", "searches", "buffers"},
		words: script("shop.js"), stress: script("stress.js"),
	}
}

func javaService(java, collector string) service {
	class := func(name string) []string {
		return []string{
			java, "-XX:+Use" + collector + "GC", "-Xms32m", "-Xmx768m", "-Dorg.eclipse.jetty.LEVEL=WARN", "-Dorg.eclipse.jetty.util.log.announce=false",
			"-cp", built("build/managed/java") + ":" + os.Getenv("MANAGED_JARS"), name,
		}
	}
	return service{
		name: "java-" + collector, source: "java/Shop.java", leaks: []string{"cache", "events", "buffers", "deflaters"},
		words: class("Shop"), stress: slices.Insert(class("Stress"), 1, "-Xcheck:jni"),
	}
}

// services has the first of each runtime with all its leaks, and the others with one in its heap and one in malloc's.
func services() []service {
	all := []service{goService("shop")}
	add := func(s service, which string, first bool) {
		if !first {
			s.name, s.leaks = s.name+"-"+which, []string{"cache", "buffers"}
		}
		all = append(all, s)
	}
	for i, node := range strings.Fields(*nodes) {
		add(nodeService(node), fmt.Sprint(i), i == 0)
	}
	for i, java := range strings.Fields(*javas) {
		add(javaService(java, "G1"), fmt.Sprint(i), i == 0)
	}
	for _, collector := range []string{"Serial", "Parallel", "Z"} {
		other := javaService(strings.Fields(*javas)[0], collector)
		other.leaks = []string{"cache"}
		all = append(all, other)
	}
	return all
}

func (s service) lineOf(t testing.TB, leak string) int {
	before, _, found := strings.Cut(string(must(os.ReadFile("testdata/"+s.source))(t)), "// leak: "+leak+"\n")
	if !found {
		t.Fatal("no line is marked", leak)
	}
	return strings.Count(before, "\n") + 1
}

type running struct {
	testing.TB
	*exec.Cmd
	input  io.Closer
	output *bufio.Reader
	errors bytes.Buffer
}

// launch preloads the library, unless that is "".
func launch(t testing.TB, library string, words ...string) *running {
	r := &running{TB: t, Cmd: exec.Command(words[0], words[1:]...)}
	r.Env, r.Stderr = os.Environ(), &r.errors
	if library != "" {
		r.Env = append(r.Env, "LD_PRELOAD="+built(library), "OAKUM_SPILL_DIR="+t.TempDir())
	}
	r.input, r.output = must(r.StdinPipe())(t), bufio.NewReader(must(r.StdoutPipe())(t))
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = r.Process.Kill(), r.Wait() })
	return r
}

func (s service) start(t testing.TB, preload bool, arguments ...string) *running {
	r := launch(t, map[bool]string{true: "bin/liboakum.so"}[preload && !s.isGo], slices.Concat(s.words, arguments)...)
	if line, err := r.output.ReadString('\n'); line != "ready\n" {
		t.Fatalf("got %q, %v and %s", line, err, &r.errors)
	}
	return r
}

// trueRate ends the service.
func (r *running) trueRate() float64 {
	r.input.Close()
	line := strings.TrimSpace(string(must(io.ReadAll(r.output))(r.TB)))
	if err := r.Wait(); err != nil || r.errors.Len() > 0 {
		r.Fatalf("it ended with %v and %s", err, &r.errors)
	}
	return must(strconv.ParseFloat(line, 64))(r.TB)
}

func (r *running) oakum(words ...string) (output, notes string, err error) {
	var errors bytes.Buffer
	command := exec.Command(built("bin/oakum"), append(words, fmt.Sprint(r.Process.Pid))...)
	command.Stderr = &errors
	raw, err := command.Output()
	return string(raw), errors.String(), err
}

type leaks struct {
	Verdict string
	Sites   []struct {
		Rate    float64 `json:"growth_bytes_per_second"`
		Bytes   float64 `json:"live_bytes"`
		Objects float64 `json:"live_objects"`
		Stack   []struct {
			Function, File string
			Line           int
		}
	}
	notes string
}

func (r *running) leaks() (found leaks) {
	output, notes, err := r.oakum("leaks", "--json")
	if err != nil || json.Unmarshal([]byte(output), &found) != nil {
		r.Fatalf("got %v, %q and %q", err, output, notes)
	}
	found.notes = notes
	return found
}
