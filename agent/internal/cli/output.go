package cli

import (
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/report"
)

// A Table is a report that a person can read.
type Table interface{ WriteTable(io.Writer) error }

// An Output is the choice between a table and JSON.
type Output struct{ asJSON bool }

// AddOutputFlags gives a command --json and -o json.
func AddOutputFlags(command *cobra.Command) *Output {
	chosen := &Output{}
	command.Flags().BoolVar(&chosen.asJSON, "json", false, "print JSON")
	command.Flags().FuncP("output", "o", "the `FORMAT`: json, the same as --json", func(format string) error {
		if !strings.EqualFold(format, "json") {
			return errors.New("the only format is json")
		}
		chosen.asJSON = true
		return nil
	})
	complete(command, "output", cobra.FixedCompletions([]string{"json"}, cobra.ShellCompDirectiveNoFileComp))
	return chosen
}

// Print writes a result to standard output, in the chosen form.
func (o *Output) Print(command *cobra.Command, result Table) error {
	if o.asJSON {
		return report.WriteJSON(command.OutOrStdout(), result)
	}
	return result.WriteTable(command.OutOrStdout())
}
