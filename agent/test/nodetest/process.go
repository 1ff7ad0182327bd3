package nodetest

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// Outcome is how a command ended.
type Outcome struct {
	Stdout, Stderr string
	Status         int
}

// Run fails the test only if the command cannot start.
func Run(t testing.TB, command *exec.Cmd) Outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	return Outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Succeeded returns the standard output, and fails the test unless the status is 0.
func (o Outcome) Succeeded(t testing.TB) string {
	t.Helper()
	if o.Status != 0 {
		t.Fatalf("%+v", o)
	}
	return o.Stdout
}

// ContainerID returns an id of the form that container runtimes use.
func ContainerID(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name))) }

// CompileService builds testdata/service.c.
func CompileService(t testing.TB, flags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "service")
	flags = append([]string{"-o", program, inProject("agent/test/nodetest/testdata/service.c")}, flags...)
	if output, err := exec.CommandContext(t.Context(), "cc", flags...).CombinedOutput(); err != nil {
		t.Fatalf("compiling the service: %v\n%s", err, output)
	}
	return program
}

// UnderAllocator returns the environment of an injected container.
func UnderAllocator(t testing.TB, statsDir string) []string {
	t.Helper()
	Must(t, os.MkdirAll(statsDir, 0o750))
	return []string{"LD_PRELOAD=" + Built(t, "bin/liboakum.so"), "OAKUM_STATS_DIR=" + statsDir, "OAKUM_SPILL_DIR=" + t.TempDir()}
}

// Service is a running testdata/service.c.
type Service struct {
	PID     int
	Stop    func()
	orders  io.Writer
	answers *bufio.Reader
}

// StartService returns once the program is in main. It and its children end with the test.
func StartService(t testing.TB, environment []string, program string, arguments ...string) *Service {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Env, command.Stderr = append([]string{"PATH=" + os.Getenv("PATH")}, environment...), os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	orders, err := command.StdinPipe()
	Must(t, err)
	answers, err := command.StdoutPipe()
	Must(t, err)
	Must(t, command.Start())
	service := &Service{PID: command.Process.Pid, orders: orders, answers: bufio.NewReader(answers)}
	service.Stop = func() {
		if command.ProcessState == nil {
			_, _ = command.Cancel(), command.Wait()
		}
	}
	t.Cleanup(service.Stop)
	service.await(t)
	return service
}

// Do gives one of the orders that service.c lists, and waits until it is done.
func (s *Service) Do(t testing.TB, order string) {
	t.Helper()
	_, err := fmt.Fprintln(s.orders, order)
	Must(t, err)
	s.await(t)
}

func (s *Service) await(t testing.TB) {
	t.Helper()
	_, err := s.answers.ReadString('\n')
	Must(t, err)
}

// PlaceInContainer shows a real process in a stand-in for /proc, with only its cgroup made up, so
// that a test need not change the machine's cgroups.
func PlaceInContainer(t testing.TB, proc string, pid int, containerID string) {
	t.Helper()
	dir := filepath.Join(proc, strconv.Itoa(pid))
	Must(t, os.MkdirAll(dir, 0o750))
	for _, name := range []string{"maps", "statm", "exe", "stat", "root", "status", "auxv", "mem"} {
		Must(t, os.Symlink(filepath.Join("/proc", strconv.Itoa(pid), name), filepath.Join(dir, name)))
	}
	Write(t, filepath.Join(dir, "cgroup"), []byte("0::/kubepods/burstable/pod1/"+containerID+"\n"))
}
