// Package cli has the commands that oakum and kubectl-oakum share, which report on a process or on pods.
// It builds for macOS too, where only pods can be named.
// Imports: abi, analyze, api/v1, client, export/pprof, export/text, export/web, injector/contract, report,
// report/usage, source/goheap, source/process, source/scan, symbolize.
package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"oakum.io/oakum/agent/internal/report"
)

// NewRoot returns a command that has the shared commands under it.
func NewRoot(version string) *cobra.Command {
	root := &cobra.Command{Use: "oakum", Version: version, SilenceUsage: true, SilenceErrors: true}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.AddCommand(newWhyCommand(), newTopCommand(), newStatsCommand(), newLeaksCommand(), newProfileCommand(), newTraceCommand())
	root.AddCommand(newSnapshotCommand(), newScanCommand(), newUsageCommand(), newUICommand())
	return root
}

// isPlugin tells kubectl-oakum from oakum.
func isPlugin(command *cobra.Command) bool {
	return command.Root().Annotations[cobra.CommandDisplayNameAnnotation] != ""
}

// A remoteError holds text from a cluster, which may hold anything.
type remoteError struct{ error }

func (e remoteError) Error() string { return report.Printable(e.error.Error()) }
func (e remoteError) Unwrap() error { return e.error }

func printable(err error) error {
	if err == nil {
		return nil
	}
	return remoteError{err}
}

// PrintNotes writes to standard error, with any control characters escaped.
func PrintNotes(command *cobra.Command, notes ...string) {
	for _, note := range notes {
		command.PrintErrln(report.Printable(note))
	}
}

func warn(command *cobra.Command, failures []error) {
	for _, failure := range failures {
		PrintNotes(command, "Warning: "+failure.Error())
	}
}

func isTerminal(stream any) bool {
	file, is := stream.(*os.File)
	return is && term.IsTerminal(int(file.Fd()))
}
