// Package local has the commands that work on this machine, and which the kubectl plugin therefore
// lacks. Each has one file, which only parses flags and calls the packages that do the work.
// Imports: analyze/lifetime, api/v1, cli, cli/launch, client/kube, daemon, daemon/addon, daemon/history,
// doctor, export/events, export/otlp, export/pprof, export/server, export/server/access, export/text,
// injector/contract, injector/manifest, report, report/usage, source/discover, source/process,
// source/trace, symbolize, symbolize/isolated.
package local

import (
	"errors"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/cli"
	"oakum.io/oakum/agent/internal/cli/launch"
)

// A statusError ends the program with a status other than 1.
type statusError struct {
	error
	status int
}

// ExitStatus returns the status with which a command's error should end the program.
func ExitStatus(err error) int {
	failure := statusError{status: 1}
	errors.As(err, &failure)
	return failure.status
}

// NewRoot returns the oakum command.
func NewRoot(version string) *cobra.Command {
	root := cli.NewRoot(version)
	root.Short = "Keep a leaking service alive, and find the line that leaks"
	root.AddCommand(newAgentCommand(version), newInjectCommand())
	root.AddCommand(newRunCommand())
	for _, helper := range launch.Helpers {
		root.AddCommand(&cobra.Command{
			Use: helper.Name, Hidden: true, Args: cobra.ExactArgs(helper.Arguments),
			RunE: func(_ *cobra.Command, arguments []string) error { return helper.Run(arguments) },
		})
	}
	root.AddCommand(newDoctorCommand())
	root.AddCommand(newSymbolizeCommand(), newTrainCommand())
	root.AddCommand(newDiffCommand(), newCflagsCommand())
	return root
}
