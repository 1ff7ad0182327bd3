package cli

import "github.com/spf13/cobra"

func newLeaksCommand() *cobra.Command {
	command := &cobra.Command{Use: "leaks TARGET", Short: "List the call stacks that are leaking, worst first"}
	output := AddOutputFlags(command)
	return AddTargetFlags(command).onTarget(command, func(t Target) error {
		leaks, err := t.Leaks()
		if err != nil {
			return err
		}
		return output.Print(command, leaks)
	})
}
