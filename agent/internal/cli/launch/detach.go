package launch

import (
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/source/process"
)

// ServerCommand is the hidden subcommand that must pass its arguments to RunServer.
const ServerCommand = "internal-metrics-server"

const (
	handedDescriptor = 3 // the one file that a helper is given
	detachStage      = "detach"
	serveStage       = "serve"
)

// StartServer leaves behind a process that serves this one's metrics for as long as this one lives,
// through an exec. It starts it by way of another, so that the command is not handed a child that it
// does not know of, and in a new session, out of reach of the terminal's signals.
func StartServer(address string) (net.Addr, error) {
	listener, err := net.Listen("tcp", strings.TrimSpace(address))
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	defer socket.Close()
	if err := helperStage(socket, ServerCommand, detachStage, strconv.Itoa(os.Getpid())).Run(); err != nil {
		return nil, fmt.Errorf("starting the metrics server: %w", err)
	}
	return listener.Addr(), nil
}

func helperStage(handed *os.File, arguments ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{"oakum"}, arguments...), Dir: "/",
		Env:         slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "LD_PRELOAD=") }),
		ExtraFiles:  []*os.File{handed},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// detach starts a helper's second stage.
func detach(arguments ...string) error {
	// A pipe that the command closes must not stay open here. Kernels before 5.11 cannot do this.
	_ = unix.CloseRange(handedDescriptor+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	return helperStage(os.NewFile(handedDescriptor, "handed file"), arguments...).Start()
}

// RunServer is the other end of StartServer.
func RunServer(stage, pidText string) error {
	if stage == detachStage {
		return detach(ServerCommand, serveStage, pidText)
	}
	pid, err := process.ParsePID(pidText)
	if err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(handedDescriptor, "metrics socket"))
	if err != nil {
		return err
	}
	return serveMetrics(listener, process.NewFamily(pid))
}
