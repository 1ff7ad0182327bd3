package usage

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestFirstAndLastAccessNeverOverstateWaste(t *testing.T) {
	t.Parallel()
	output, file := runExactly(t, exec.Command(toolchain("gcc -O2").build(t, "times.c")))
	var born, first, last struct{ from, to time.Duration }
	_, err := fmt.Sscan(output, &born.from, &born.to, &first.from, &first.to, &last.from, &last.to)
	nodetest.Must(t, err)
	const wait = 90 * time.Millisecond // less than the program let the runtime's clock advance
	c := chunkOf(t, readRaw(t, file), 7777)
	if got := time.Duration(c.FirstAccessNs - c.BornNs); got < wait || got > first.to-born.from {
		t.Errorf("the first access came %v after the birth, want %v to %v", got, wait, first.to-born.from)
	}
	if got := time.Duration(c.LastAccessNs - c.BornNs); got < last.from-born.to || time.Duration(c.EndedNs-c.LastAccessNs) < wait {
		t.Errorf("the last access came %v after the birth, want at least %v and well before the end: %+v", got, last.from-born.to, c)
	}
}

func TestATestBuild(t *testing.T) {
	t.Parallel()
	program := toolchain("gcc -O2").build(t, "process.c")

	t.Run("takes no more memory for thirty times the chunks and threads", func(t *testing.T) {
		output, file := runExactly(t, exec.Command(program, "long_run"))
		var earlyKiB, lateKiB int
		_, err := fmt.Sscan(output, &earlyKiB, &lateKiB)
		nodetest.Must(t, err)
		// Four bytes for each chunk would be more.
		if lateKiB-earlyKiB > 8<<10 {
			t.Errorf("the peak rose from %d KiB to %d KiB", earlyKiB, lateKiB)
		}
		records := readRaw(t, file)
		if !slices.ContainsFunc(records.Sites, func(s abi.UsageSite) bool { return s.WriteOnly.Chunks == 3e6 && s.Live.Chunks == 0 }) ||
			len(records.Chunks) > 32*len(records.Sites) || len(records.Intervals) > 2048*len(records.Sites) {
			t.Errorf("%d chunks and %d intervals are kept for %+v", len(records.Chunks), len(records.Intervals), records.Sites)
		}
	})

	t.Run("gives each forked child a profile of its own, while other threads allocate", func(t *testing.T) {
		output, file := runExactly(t, exec.Command(program, "forks"))
		children, _ := filepath.Glob(file + ".*")
		if len(children) != 40 {
			t.Fatalf("the children left %v", children)
		}
		for _, child := range children {
			checkExpectations(t, output, child)
		}
		checkExpectations(t, "0 1001 private 0 1 0 1", file)
	})

	t.Run("leaves its profile when a signal handler exits from inside malloc", func(t *testing.T) {
		for range 16 {
			_, file := runExactly(t, exec.Command(program, "exit_in_handler"))
			if summary := readRaw(t, file).Summary; summary.Flags&abi.UsageAtExit == 0 {
				t.Errorf("the profile is not the last: %+v", summary)
			}
		}
	})

	t.Run("leaves a profile when it is killed, and keeps its name from a second run", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "raw.usage")
		first, second := exec.Command(program, "wait_to_be_killed"), exec.Command(program, "move_and_close_all")
		first.Env = append(os.Environ(), "OAKUM_USAGE_FILE="+file)
		second.Env = first.Env
		pipe, err := first.StdoutPipe()
		nodetest.Must(t, err)
		nodetest.Must(t, first.Start())
		t.Cleanup(func() { _, _ = first.Process.Kill(), first.Wait() })
		output, err := io.ReadAll(pipe)
		nodetest.Must(t, err)
		succeed(t, second)
		chunkOf(t, readRaw(t, file+"."+strconv.Itoa(second.Process.Pid)), 7777)
		nodetest.Eventually(t, func() error {
			if _, err := os.Stat(file); err != nil {
				return err
			}
			if !slices.ContainsFunc(readRaw(t, file).Chunks, func(c abi.UsageChunk) bool { return c.Writes == 1 && c.TouchedStart == 8 }) {
				return errors.New("the profile lacks the chunk")
			}
			return nil
		})
		_, _ = first.Process.Kill(), first.Wait()
		checkExpectations(t, string(output), file)
	})

	runIn := func(t *testing.T, directory, setting string) (outcome, int) {
		command := exec.Command(program, "move_and_close_all")
		command.Dir, command.Env = directory, append(os.Environ(), "OAKUM_USAGE_FILE="+setting)
		got := finish(t, command)
		return got, command.Process.Pid
	}

	t.Run("names its profile from the directory where it started", func(t *testing.T) {
		for name, setting := range map[string]string{"process.oakum-usage": "", "my run.%p": " my run.%p "} {
			directory := t.TempDir()
			got, pid := runIn(t, directory, setting)
			if left, _ := os.ReadDir(directory); got != (outcome{}) || len(left) != 1 {
				t.Errorf("%q gave %+v and left %v", setting, got, left)
			}
			chunkOf(t, readRaw(t, filepath.Join(directory, strings.ReplaceAll(name, "%p", strconv.Itoa(pid)))), 7777)
		}
	})

	t.Run("warns once and runs on if it cannot write its profile", func(t *testing.T) {
		directory := t.TempDir()
		nodetest.Must(t, os.Symlink("elsewhere", filepath.Join(directory, "link")))
		for setting, cause := range map[string]string{
			"missing/run": "No such file", directory: "Is a directory", "link": "not a plain file", strings.Repeat("long/", 999): "too long",
		} {
			if got, _ := runIn(t, directory, setting); got.status != 0 || strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, cause) {
				t.Errorf("%.20q gave %+v", setting, got)
			}
		}
	})
}
