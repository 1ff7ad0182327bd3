package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/wire"
	"oakum.io/oakum/injector/contract"
)

const tableStacks = 10

func newTraceCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "trace pod/NAME", Short: "Record which call stacks ask the kernel for memory, with or without the allocator",
	}
	duration := contract.Duration{Duration: 10 * time.Second}
	command.Flags().Var(&duration, "duration", "how long to record, from 1s to 1m")
	output, f := AddOutputFlags(command), addPodFlags(command)
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if len(arguments) != 1 {
			return fmt.Errorf("trace needs one pod, as in '%s pod/web-0'", command.CommandPath())
		}
		container, err := f.findContainer(command, arguments[0])
		if err != nil {
			return err
		}
		growth, err := container.Trace(command.Context(), duration.Duration)
		if err != nil {
			return printable(err)
		}
		printNotes(command, growth.Notes...)
		return output.Print(command, growthTable{growth})
	}
	return command
}

type growthTable struct{ *wire.Growth }

func (g growthTable) WriteTable(out io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "In %.0f seconds the container asked the kernel for %s.\n", g.DurationSeconds, report.Size(g.GrownBytes))
	for i, stack := range g.Stacks[:min(len(g.Stacks), tableStacks)] {
		fmt.Fprintf(&text, "\n#%d  %s of %s kept, by %s, in %d samples\n",
			i+1, report.Size(stack.KeptBytes), report.Size(stack.Bytes), report.Printable(stack.Call), stack.Samples)
		for _, frame := range stack.Stack {
			fmt.Fprintf(&text, "    %s\n", report.Printable(frame.Describe()))
		}
	}
	if rest := len(g.Stacks) - tableStacks; rest > 0 {
		fmt.Fprintf(&text, "\n--json lists %d more.\n", rest)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
