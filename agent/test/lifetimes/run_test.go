package lifetimes

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"oakum.io/oakum/agent/test/nodetest"
)

const tickEvery = 50 * time.Millisecond

// A run is one version of a program under the allocator, which leaves a profile behind.
type run struct {
	program
	version string
	seed    uint64
	model   string // empty for none
	profile string
}

// runAll runs them side by side, for they are mostly idle.
func runAll(b *testing.B, runs []run) {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	commands := make([]*exec.Cmd, len(runs))
	for i, r := range runs {
		commands[i] = r.start(ctx, b)
	}
	time.Sleep(*duration)
	for i, r := range runs {
		oakum(b, "profile", strconv.Itoa(commands[i].Process.Pid), "-o", r.profile)
		_, _ = commands[i].Cancel(), commands[i].Wait()
	}
}

func (r run) start(ctx context.Context, b *testing.B) *exec.Cmd {
	sources, err := filepath.Abs("programs")
	nodetest.Must(b, err)
	executable := nodetest.Built(b, fmt.Sprintf("build/lifetime/%s-%s/bin/%s", r.name, r.version, r.executable))
	command := exec.CommandContext(ctx, nodetest.Built(b, "bin/oakum"),
		slices.Concat([]string{"run", "--model=" + r.model, executable}, r.arguments(sources, r.seed))...)
	command.Dir, command.Stderr = b.TempDir(), os.Stderr
	command.Env = append(os.Environ(), "PYTHONMALLOC=malloc", "PYTHONDONTWRITEBYTECODE=1")
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	input, err := command.StdinPipe()
	nodetest.Must(b, err)
	nodetest.Must(b, command.Start())
	if r.requests != nil {
		go r.feed(input)
	}
	return command
}

// feed ends with the program.
func (r run) feed(input io.Writer) {
	random, ticks := rand.New(rand.NewPCG(r.seed, 0)), time.Tick(tickEvery)
	for tick := 0; ; tick++ {
		var requests bytes.Buffer
		r.requests(&requests, tick, random)
		if _, err := requests.WriteTo(input); err != nil {
			return
		}
		<-ticks
	}
}

func oakum(b *testing.B, arguments ...string) []byte {
	var complaints bytes.Buffer
	command := exec.CommandContext(b.Context(), nodetest.Built(b, "bin/oakum"), arguments...)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		b.Fatalf("oakum %v: %v\n%s", arguments, err, &complaints)
	}
	return output
}
