package local

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/cli"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/injector/contract"
)

// Errors end with 1, and Go's runtime ends a crash with 2.
const statusRegression = 3

type diffFlags struct {
	output         *cli.Output
	gates          []string
	percent, bytes string
}

func newDiffCommand() *cobra.Command {
	var f diffFlags
	command := &cobra.Command{
		Use:   "diff BEFORE AFTER",
		Short: "Compare two usage profiles, and fail on a regression",
		Long: "Compare two usage profiles, which may be of different builds. A regression is growth past both --max-growth\n" +
			"and --max-bytes, at one site or in all. The exit status is 0 for none, 3 for a regression, and 1 for an error.",
		Example: "  oakum diff main.usage branch.usage --max-growth 5% --max-bytes 256Ki",
		RunE:    f.run,
	}
	f.output = cli.AddOutputFlags(command)
	flags := command.Flags()
	flags.StringSliceVar(&f.gates, "fail-on", []string{"wasted", "peak"}, "the `MEASURES` that can regress, of "+strings.Join(usage.Gates, ", "))
	flags.StringVar(&f.percent, "max-growth", "10%", "the growth that is let through, as a `PERCENTAGE`")
	flags.StringVar(&f.bytes, "max-bytes", "1Mi", "the growth that is let through, as a `SIZE`")
	return command
}

func (f *diffFlags) run(command *cobra.Command, arguments []string) error {
	if len(arguments) != 2 {
		return errors.New("diff needs two usage profiles, as in 'oakum diff main.usage branch.usage'")
	}
	limits, err := f.limits()
	if err != nil {
		return err
	}
	before, err := usage.Open(arguments[0])
	if err != nil {
		return err
	}
	after, err := usage.Open(arguments[1])
	if err != nil {
		return err
	}
	diff, err := usage.Compare(before, after, limits)
	if err != nil {
		return err
	}
	cli.PrintNotes(command, slices.Concat(before.Notes, after.Notes, diff.Notes)...)
	if err := f.output.Print(command, diff); err != nil || !diff.Regressed {
		return err
	}
	return statusError{errors.New("memory use has regressed"), statusRegression}
}

func (f *diffFlags) limits() (limits usage.Limits, err error) {
	// A bare 0.1 could mean a tenth or a thousandth.
	number, hasSign := strings.CutSuffix(strings.TrimSpace(f.percent), "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !hasSign && percent != 0 || percent < 0 || math.IsNaN(percent) || math.IsInf(percent, 0) {
		return limits, fmt.Errorf("--max-growth %q is not a percentage such as 10%%", f.percent)
	}
	size, err := contract.ParseSize(f.bytes)
	if err != nil {
		return limits, fmt.Errorf("--max-bytes %q is %w", f.bytes, err)
	}
	// An unset variable in a CI job would otherwise let everything pass.
	if len(f.gates) == 0 {
		return limits, fmt.Errorf("--fail-on is empty: choose from %s", strings.Join(usage.Gates, ", "))
	}
	limits = usage.Limits{GrowthRatio: percent / 100, GrowthBytes: uint64(size)}
	for _, gate := range f.gates {
		limits.Gates = append(limits.Gates, strings.ToLower(strings.TrimSpace(gate)))
	}
	return limits, nil
}
