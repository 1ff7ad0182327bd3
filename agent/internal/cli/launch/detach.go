package launch

import (
	"context"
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

const (
	handedDescriptor = 3 // the one file that a helper is given
	detachStage      = "detach"
	serveStage       = "serve"
)

// A Helper is a process that is left behind for as long as this one lives, through an exec.
type Helper struct {
	Name      string
	Arguments int // its stage, the command's pid, and any of its own
	serve     func(command process.PID, own []string) error
}

// Helpers are the hidden subcommands that must pass their arguments to Run.
var Helpers = []Helper{serverHelper, predictorHelper, wiperHelper}

// start goes by way of another process, so that the command is not handed a child that it does not
// know of. The helper is in a new session, out of reach of the terminal's signals.
func (h Helper) start(handed *os.File, own ...string) error {
	return h.stage(handed, detachStage, append([]string{strconv.Itoa(os.Getpid())}, own...)).Run()
}

// startListening hands a listener over.
func (h Helper) startListening(listener net.Listener) error {
	defer listener.Close()
	socket, err := listener.(interface{ File() (*os.File, error) }).File()
	if err != nil {
		return err
	}
	defer socket.Close()
	return h.start(socket)
}

func (h Helper) stage(handed *os.File, stage string, arguments []string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{"oakum", h.Name, stage}, arguments...), Dir: "/",
		Env:         slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "LD_PRELOAD=") }),
		ExtraFiles:  []*os.File{handed},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// Run is the other end of start.
func (h Helper) Run(arguments []string) error {
	if arguments[0] == detachStage {
		// A pipe that the command closes must not stay open here. Kernels before 5.11 cannot do this.
		_ = unix.CloseRange(handedDescriptor+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
		return h.stage(handedFile(), serveStage, arguments[1:]).Start()
	}
	pid, err := process.ParsePID(arguments[1])
	if err != nil {
		return err
	}
	return h.serve(pid, arguments[2:])
}

func handedFile() *os.File { return os.NewFile(handedDescriptor, "handed file") }

// whileAlive ends when the process does.
func whileAlive(pid process.PID) context.Context {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		process.NewFamily(pid).WaitForFounder()
	}()
	return ctx
}
