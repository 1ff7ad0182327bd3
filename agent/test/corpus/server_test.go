//go:build corpus

package corpus

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"oakum.io/oakum/agent/test/nodetest"
)

const (
	mib      = 1 << 20
	nobody   = 65534
	patience = 2 * time.Minute
)

var must = nodetest.Must

// starting lets only a few programs start at a time, so that those under load keep their pace.
var starting = make(chan struct{}, 6)

// A server is one real program, running in a directory of its own.
type server struct {
	t         *testing.T
	installed string   // copies of oakum and of programs/, which any user can run
	through   []string // the command that runs it under oakum; none for glibc
	settings  []string // environment variables
	directory string

	pid                    int
	address, secureAddress string
	certificates           *x509.CertPool
	input                  io.Writer // takes requests as lines
	worstLag               lag
	loadedAt               time.Time
}

// install also keeps a rebuild from changing the files during a pass.
func install(t *testing.T) string {
	directory := openDirectory(t, "bin")
	files, err := filepath.Glob("programs/*")
	must(t, err)
	for _, target := range []string{"build/corpus/shop", "build/corpus/shop-go", "build/corpus/Shop.class"} {
		files = append(files, nodetest.Built(t, target))
	}
	files = append(files, filepath.Join(*binaries, "oakum"), filepath.Join(*binaries, "liboakum.so"))
	output(t, exec.Command("install", append([]string{"-m", "755", "-t", directory}, files...)...))
	return directory
}

// openDirectory is on a disk, which /tmp often is not, and belongs to the programs' user.
func openDirectory(t *testing.T, name string) string {
	directory, err := os.MkdirTemp("/var/tmp", "oakum-corpus-"+name+".")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(directory)) })
	if os.Geteuid() == 0 {
		must(t, os.Chown(directory, nobody, nobody))
	}
	return directory
}

func output(t *testing.T, command *exec.Cmd) []byte {
	t.Helper()
	command.Stderr = t.Output()
	text, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return text
}

// background runs a command until the test's clean-up, which stops its clients first.
func background(t *testing.T, command *exec.Cmd) {
	command.Stderr = t.Output()
	command.WaitDelay = time.Second
	// Linux shares out CPU time by session, and one share for all the programs would starve them.
	command.SysProcAttr.Setsid, command.SysProcAttr.Pdeathsig = true, syscall.SIGTERM
	must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		context.AfterFunc(ctx, func() { _ = command.Process.Kill() })
		_ = command.Wait()
	})
}

func (s *server) file(name string) string { return filepath.Join(s.installed, name) }

// command never runs as root, which PostgreSQL refuses.
func (s *server) command(arguments ...string) *exec.Cmd {
	command := exec.Command(arguments[0], arguments[1:]...)
	command.Dir, command.Env = s.directory, []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}
	command.SysProcAttr = new(syscall.SysProcAttr)
	if os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return command
}

// start runs the program that is being judged.
func (s *server) start(arguments ...string) {
	command := s.command(slices.Concat(s.through, arguments)...)
	command.Env = append(command.Env, s.settings...)
	s.feed(command)
	s.pid = command.Process.Pid
}

func (s *server) feed(command *exec.Cmd) {
	input, err := command.StdinPipe()
	must(s.t, err)
	background(s.t, command)
	s.input = input
}

func (s *server) awaitListener() {
	nodetest.Eventually(s.t, func() error {
		connection, err := net.Dial("tcp", s.address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// ask decodes the answer of "oakum stats" or "oakum leaks".
func (s *server) ask(question string, pid int, answer any) {
	s.t.Helper()
	command := exec.Command(s.file("oakum"), question, "--json", fmt.Sprint(pid))
	must(s.t, json.Unmarshal(output(s.t, command), answer))
}

// waitUntil counts from the start of the load.
func (s *server) waitUntil(elapsed time.Duration) {
	sleepUntil(s.t.Context(), s.loadedAt.Add(elapsed))
}
