package local

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"oakum.io/oakum/agent/test/nodetest"
)

// built returns a file of bin/. Looking at it also makes go test's cache depend on it.
func built(t *testing.T, name string) string {
	t.Helper()
	path, _ := filepath.Abs("../../../../bin/" + name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("run make first: %v", err)
	}
	return path
}

func oakumCommand(t *testing.T, arguments ...string) *exec.Cmd {
	built(t, "liboakum.so")
	return exec.Command(built(t, "oakum"), arguments...)
}

func runOakum(t *testing.T, arguments ...string) nodetest.Outcome {
	t.Helper()
	return nodetest.Run(t, oakumCommand(t, arguments...))
}

// A background is a running command, whose process group is killed when the test ends.
type background struct {
	*exec.Cmd
	pid    string
	output *bufio.Reader // standard output and error
}

func startInBackground(t *testing.T, command *exec.Cmd) background {
	t.Helper()
	output, err := command.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	command.Stderr, command.SysProcAttr = command.Stdout, &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	})
	return background{command, strconv.Itoa(command.Process.Pid), bufio.NewReader(output)}
}

func (b background) line(t *testing.T) string {
	t.Helper()
	line, err := b.output.ReadString('\n')
	if err != nil {
		t.Fatalf("after %q: %v", line, err)
	}
	return strings.TrimSpace(line)
}

func compile(t *testing.T, source string, flags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	if got := nodetest.Run(t, exec.Command("g++", append(flags, "-O2", "-g", "-o", program, source)...)); got.Status != 0 {
		t.Fatal(got.Stderr)
	}
	return program
}

// eventually retries until check returns no complaint.
func eventually(t *testing.T, check func() (complaint string)) {
	t.Helper()
	deadline := time.Now().Add(35 * time.Second)
	for complaint := check(); complaint != ""; complaint = check() {
		if time.Now().After(deadline) {
			t.Fatal(complaint)
		}
		time.Sleep(300 * time.Millisecond)
	}
}

func reportOf[T any](t *testing.T, subcommand, pid string) (report T) {
	t.Helper()
	got := runOakum(t, subcommand, pid, "--json")
	if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil || got.Status != 0 {
		t.Fatalf("%+v: %v", got, err)
	}
	return report
}

// startUnderOakum returns once the command has taken the place of oakum.
func startUnderOakum(t *testing.T, arguments ...string) background {
	t.Helper()
	started := startInBackground(t, oakumCommand(t, append([]string{"run"}, arguments...)...))
	eventually(t, func() string {
		if maps, _ := os.ReadFile("/proc/" + started.pid + "/maps"); !bytes.Contains(maps, []byte("liboakum.so")) {
			return "the allocator was not loaded"
		}
		return ""
	})
	return started
}
