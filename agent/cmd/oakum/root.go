// Command oakum runs programs under the allocator, reports on them, and is the node agent. Each
// subcommand has one file, which only parses flags and calls the packages that do the work.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// version is set by the linker.
var version = "unknown"

// A statusError ends the program with a status other than 1.
type statusError struct {
	error
	status int
}

func main() {
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "oakum:", err)
		failure := statusError{status: 1}
		errors.As(err, &failure)
		os.Exit(failure.status)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "oakum",
		Short:         "Keep a leaking service alive, and find the line that leaks",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.AddCommand(newAgentCommand(), newInjectCommand())
	root.AddCommand(newRunCommand(), newMetricsServerCommand(), newStatsCommand(), newLeaksCommand())
	root.AddCommand(newDoctorCommand())
	return root
}
