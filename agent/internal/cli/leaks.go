package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/report"
)

func newLeaksCommand() *cobra.Command {
	command := &cobra.Command{Use: "leaks TARGET", Short: "List the call stacks that are leaking, worst first"}
	output := AddOutputFlags(command)
	prove := command.Flags().Bool("prove", false, "scan the heap now, which pauses it briefly, and split each site into unreachable and reachable but stale bytes")
	wait := addTimeoutFlag(command)
	command.PreRunE = func(*cobra.Command, []string) error {
		if command.Flags().Changed("timeout") && !*prove {
			return errors.New("--timeout needs --prove")
		}
		return checkTimeout(*wait)
	}
	return AddTargetFlags(command).onTarget(command, func(t Target) (err error) {
		var leaks *report.Leaks
		if *prove {
			leaks, err = t.Prove(*wait)
		} else {
			leaks, err = t.Leaks()
		}
		if err != nil {
			return err
		}
		return output.Print(command, leaks)
	})
}
