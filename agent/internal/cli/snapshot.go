package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/injector/contract"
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
		// Addresses undo the process's randomisation, so the file is its owner's alone.
		return WriteFile(command, *path, 0o600, func(out io.Writer) error { return t.SaveSnapshot(out, *wait) })
	})
}

func addTimeoutFlag(command *cobra.Command) *time.Duration {
	wait := contract.Duration{Duration: agentv1.DefaultScanWait}
	command.Flags().Var(&wait, "timeout", "how long to wait for the scan, from 1s to 10m")
	return &wait.Duration
}

func checkTimeout(wait time.Duration) error {
	if wait < agentv1.ShortestScanWait || wait > agentv1.LongestScanWait {
		return fmt.Errorf("--timeout is %v, but must be from 1s to 10m", wait)
	}
	return nil
}
