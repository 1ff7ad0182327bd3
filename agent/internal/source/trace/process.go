package trace

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

const (
	// A full map of faults prints in about 700 KB.
	maxLineBytes = 2 << 20
	// bpftrace compiles its program as it starts, which takes minutes on a starved node.
	longestSilence = 5 * time.Minute
)

// A message is one line of bpftrace's JSON output.
type message struct {
	Type string          `json:"type"`
	Data json.RawMessage `json:"data"`
}

// printed returns the first word of what the program gave to printf, and the rest.
func (m message) printed() (word, rest string) {
	var text string
	if m.Type != "printf" || json.Unmarshal(m.Data, &text) != nil {
		return "", ""
	}
	word, rest, _ = strings.Cut(strings.TrimSpace(text), " ")
	return word, rest
}

// A job is one run of a program. Its arguments are numbers, so nothing else can reach bpftrace.
type job struct {
	program   string
	arguments []uint64
	ringPages int // for each processor
	silence   time.Duration
}

// check finds the obstacles that show without running bpftrace.
func (c Config) check() error {
	if c.Bpftrace == "" {
		return turnedOff
	}
	if _, err := exec.LookPath(c.Bpftrace); err != nil {
		return &obstacle{notInstalled, fmt.Errorf("the agent needs the image that has bpftrace: %w", err)}
	}
	if _, err := os.Stat(c.BTF); err != nil {
		return &obstacle{noBTF, fmt.Errorf("the kernel must be built with CONFIG_DEBUG_INFO_BTF: %w", err)}
	}
	if _, err := os.Stat(filepath.Join(c.Cgroups, "cgroup.controllers")); err != nil {
		return &obstacle{noCgroups, fmt.Errorf("%s is not a cgroup v2 tree: %w", c.Cgroups, err)}
	}
	return c.checkCapabilities()
}

// Without them bpftrace's probing of the kernel fails, and it blames the kernel's version.
func (c Config) checkCapabilities() error {
	proc, err := procfs.NewFS(c.Proc)
	if err != nil {
		return err
	}
	self, err := proc.Self()
	if err != nil {
		return err
	}
	status, err := self.NewStatus()
	has := func(capability int) bool { return status.CapEff&(1<<capability) != 0 }
	if err != nil || has(unix.CAP_SYS_ADMIN) || has(unix.CAP_BPF) && has(unix.CAP_PERFMON) {
		return err
	}
	return &obstacle{noPrivilege, errors.New("the agent needs CAP_BPF and CAP_PERFMON, or CAP_SYS_ADMIN")}
}

// run returns when bpftrace has ended, and ends it if handle fails or ctx ends.
func (c Config) run(ctx context.Context, j job, handle func(message) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	watchdog := time.AfterFunc(j.silence, func() { stop(fmt.Errorf("bpftrace printed nothing for %s", j.silence)) })
	defer watchdog.Stop()

	command := exec.CommandContext(ctx, c.Bpftrace, "--no-warnings", "-f", "json", "-")
	for _, argument := range j.arguments {
		command.Args = append(command.Args, strconv.FormatUint(argument, 10))
	}
	command.Env = []string{
		"BPFTRACE_BTF=" + c.BTF, // Asking the kernel for it would take CAP_SYS_ADMIN.
		"BPFTRACE_MAP_KEYS_MAX=8192",
		"BPFTRACE_STRLEN=128",
		"BPFTRACE_PERF_RB_PAGES=" + strconv.Itoa(j.ringPages),
	}
	command.Stdin = strings.NewReader(j.program)
	var complaints isolated.Complaints
	command.Stderr = &complaints
	command.WaitDelay = time.Second
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("starting bpftrace: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = output.Close() })
	if err := readMessages(output, func(m message) error {
		watchdog.Reset(j.silence)
		return handle(m)
	}); err != nil {
		stop(err)
	}
	err = command.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return explain(err, string(complaints))
	}
	return nil
}

// readMessages never quotes a line, which may hold a pod's memory.
func readMessages(output io.Reader, handle func(message) error) error {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			continue
		}
		var m message
		if json.Unmarshal(lines.Bytes(), &m) != nil {
			return errors.New("bpftrace printed a line that is not JSON")
		}
		if err := handle(m); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading bpftrace's output: %w", err)
	}
	return nil
}

func explain(exit error, complaints string) error {
	// bpftrace always tries to raise this limit, which has not applied to BPF since Linux 5.11.
	lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(complaints), "\n"), func(line string) bool {
		return strings.Contains(line, "RLIMIT_MEMLOCK")
	})
	complaints = strings.Join(lines, "\n")
	err := fmt.Errorf("bpftrace: %w: %s", exit, complaints)
	for _, refusal := range []string{"Operation not permitted", "Permission denied", "as the root user", "lockdown"} {
		if strings.Contains(complaints, refusal) {
			return &obstacle{noPrivilege, err}
		}
	}
	return err
}

// scanNumbers reads exactly as many decimal numbers as it is given places for.
func scanNumbers(text, separator string, into ...*uint64) error {
	fields := strings.Split(text, separator)
	if len(fields) != len(into) {
		return fmt.Errorf("bpftrace printed %d numbers in place of %d", len(fields), len(into))
	}
	for i, field := range fields {
		var err error
		if *into[i], err = strconv.ParseUint(field, 10, 64); err != nil {
			return errors.New("bpftrace printed something else in place of a number")
		}
	}
	return nil
}
