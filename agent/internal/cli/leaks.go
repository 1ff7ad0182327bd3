package cli

import (
	"errors"

	"github.com/spf13/cobra"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/text"
)

func newLeaksCommand() *cobra.Command {
	command := &cobra.Command{Use: "leaks TARGET", Short: "List the call stacks that are leaking, worst first"}
	output := addLeaksOutputFlags(command)
	prove := command.Flags().Bool("prove", false, "scan the heap now, which pauses it briefly, and split each site into unreachable and reachable but stale bytes")
	wait := addTimeoutFlag(command)
	command.PreRunE = func(*cobra.Command, []string) error {
		if command.Flags().Changed("timeout") && !*prove {
			return errors.New("--timeout needs --prove")
		}
		return checkTimeout(*wait)
	}
	f := AddTargetFlags(command)
	f.goWatch.most = longestGoWatch
	command.Flags().Var(&f.goWatch, "for", "how long to watch a Go program, which keeps no history; unless this is given, a leak with few samples is watched for a minute")
	return f.onTarget(command, func(t Target) (err error) {
		var found *agentv1.Report
		if *prove {
			found, err = t.Prove(*wait)
		} else {
			found, err = t.Report(true)
		}
		if err != nil {
			return err
		}
		return output.printLeaks(command, found)
	})
}

type leaksOutput struct {
	*Output
	all *bool
}

func addLeaksOutputFlags(command *cobra.Command) leaksOutput {
	return leaksOutput{AddOutputFlags(command), command.Flags().Bool("all", false, "list every site and every frame, as --json does")}
}

func (o leaksOutput) printLeaks(command *cobra.Command, found *agentv1.Report) error {
	PrintNotes(command, found.Notes...)
	return o.Print(command, text.Leaks{Leaks: found.Leaks, All: *o.all})
}
