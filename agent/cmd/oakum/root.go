// Command oakum runs programs under the allocator, reports on them, and is the node agent. Each
// subcommand has one file, here or in cli, which only parses flags and calls the packages that do the work.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/cli"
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
	root := cli.NewRoot(version)
	root.Short = "Keep a leaking service alive, and find the line that leaks"
	root.AddCommand(newAgentCommand(), newInjectCommand())
	root.AddCommand(newRunCommand(), newMetricsServerCommand(), newPredictorCommand())
	root.AddCommand(newDoctorCommand())
	root.AddCommand(newSymbolizeCommand(), newTrainCommand())
	root.AddCommand(newUsageCommand(), newUICommand(), newDiffCommand(), newCflagsCommand())
	return root
}
