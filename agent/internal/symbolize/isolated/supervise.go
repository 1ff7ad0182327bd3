package isolated

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Dying can itself hang, on a file system that does not answer.
const exitTime = 5 * time.Second

// runChild returns how many steps were answered, and why no more.
func (e *exchange) runChild(ctx context.Context, steps []step, stepTime time.Duration) (done int, err error) {
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	var complaints Complaints
	child, output, err := e.start(ctx, steps, &complaints)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", errChildEnded, err)
	}
	context.AfterFunc(ctx, func() { _ = output.Close() })
	watchdog := time.AfterFunc(stepTime, func() { kill(errTooSlow) })
	defer watchdog.Stop()
	for replies := gob.NewDecoder(output); done < len(steps); done++ {
		var r reply
		if replies.Decode(&r) != nil {
			break
		}
		watchdog.Reset(stepTime)
		e.accept(steps[done], &r)
	}
	err = context.Cause(ctx)
	kill(nil)
	switch ended := e.reap(child); {
	case done == len(steps) || err != nil:
		return done, err
	case ended && (bytes.Contains(complaints, []byte("out of memory")) || bytes.Contains(complaints, []byte("cannot allocate memory"))):
		return done, errTooLarge
	}
	return done, errChildEnded
}

// start runs a child, which is killed when ctx ends.
func (e *exchange) start(ctx context.Context, steps []step, complaints io.Writer) (*exec.Cmd, io.ReadCloser, error) {
	var input bytes.Buffer
	e.request.Steps = steps
	if err := gob.NewEncoder(&input).Encode(e.request); err != nil {
		return nil, nil, err
	}
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.Args, child.Env = []string{childName}, append(os.Environ(), "GOMAXPROCS=1", "GOTRACEBACK=none")
	child.Stdin, child.Stderr = &input, complaints
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if e.held != nil {
		copied, err := e.held.duplicate()
		if err != nil {
			return nil, nil, err
		}
		defer copied.close()
		child.ExtraFiles = []*os.File{copied.root, copied.process}
	}
	output, err := child.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	return child, output, child.Start()
}

// reap reports whether a killed child has ended. One that has not is left behind.
func (e *exchange) reap(child *exec.Cmd) bool {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if _ = child.Wait(); child.ProcessState != nil {
			e.namer.cpuSeconds.Add((child.ProcessState.UserTime() + child.ProcessState.SystemTime()).Seconds())
		}
	}()
	select {
	case <-ended:
		return true
	case <-time.After(exitTime):
		return false
	}
}

// Complaints keeps the start of what a child writes to its standard error.
type Complaints []byte

func (b *Complaints) Write(more []byte) (int, error) {
	const kept = 4096
	*b = append(*b, more[:min(len(more), kept-len(*b))]...)
	return len(more), nil
}
