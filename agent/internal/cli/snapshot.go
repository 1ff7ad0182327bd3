package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/source/scan"
)

func newSnapshotCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "snapshot TARGET -o FILE", Short: "Save the heap's objects and pointers, for the scan command on any machine",
		Long: "The file holds addresses and the names of call stacks, and none of the program's data.",
	}
	path := command.Flags().StringP("output", "o", "", "the `FILE` to write; - is standard output")
	wait := addTimeoutFlag(command)
	command.PreRunE = func(*cobra.Command, []string) error {
		if *path == "" || (*path == "-" && isTerminal(command.OutOrStdout())) {
			return errors.New("name a file for the snapshot, as in -o heap.snapshot")
		}
		return checkTimeout(*wait)
	}
	return AddTargetFlags(command).onTarget(command, func(t Target) error {
		// So that an interrupt leaves no draft behind. A second one ends the command at once.
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		command.SetContext(ctx)
		save := func(out io.Writer) error {
			buffered := bufio.NewWriter(out)
			if err := t.SaveSnapshot(buffered, *wait); err != nil {
				return err
			}
			return buffered.Flush()
		}
		if *path == "-" {
			return save(command.OutOrStdout())
		}
		return replaceFile(*path, save)
	})
}

// replaceFile leaves an earlier file as it was unless write succeeds.
func replaceFile(path string, write func(io.Writer) error) error {
	// A rename would replace a link, a pipe or a device instead of writing to it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".oakum-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(write(draft), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func addTimeoutFlag(command *cobra.Command) *time.Duration {
	return command.Flags().Duration("timeout", scan.DefaultWait, "how long to wait for the scan, from 1s to 10m")
}

func checkTimeout(wait time.Duration) error {
	if wait < scan.ShortestWait || wait > scan.LongestWait {
		return fmt.Errorf("--timeout is %v, but must be from 1s to 10m", wait)
	}
	return nil
}
