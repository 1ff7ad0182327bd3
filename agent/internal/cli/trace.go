package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/export/text"
	"oakum.io/oakum/injector/contract"
)

func newTraceCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "trace pod/NAME", Short: "Record which call stacks ask the kernel for memory, with or without the allocator",
	}
	duration := contract.Duration{Duration: 10 * time.Second}
	command.Flags().Var(&duration, "duration", "how long to record, from 1s to 1m")
	output, f := AddOutputFlags(command), addPodFlags(command)
	command.RunE = func(command *cobra.Command, arguments []string) error {
		argument, given := f.argument(arguments)
		if !given {
			return fmt.Errorf("trace needs one pod, as in '%s pod/web-0'", command.CommandPath())
		}
		found, err := f.findPod(command, argument)
		if err != nil {
			return err
		}
		growth, err := found.container.Trace(command.Context(), duration.Duration)
		if err != nil {
			return printable(err)
		}
		PrintNotes(command, growth.Notes...)
		return output.Print(command, text.Growth{Growth: growth})
	}
	return command
}
