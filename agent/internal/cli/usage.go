package cli

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
)

const (
	usageTableSites = 10
	// About the least that gives a verdict.
	briefWatch = 6 * time.Second
)

type usageFlags struct {
	target *TargetFlags
	output string
	asJSON bool
	top    uint
}

func newUsageCommand() *cobra.Command {
	var f usageFlags
	command := &cobra.Command{
		Use:   "usage TARGET|FILE",
		Short: "Show which sites waste memory, and what to change",
		Long: "Show which sites waste memory, and what to change. TARGET is a process id or pod/NAME. FILE is a profile\n" +
			"saved with -o, or what a program wrote to $OAKUM_USAGE_FILE.",
		Example: "  oakum usage pod/shop -o shop.usage\n  oakum usage shop.usage --json",
		RunE:    f.run,
	}
	f.target = AddTargetFlags(command)
	command.Flags().StringVarP(&f.output, "output", "o", "", "also save the profile, with its names, to `FILE`")
	command.Flags().BoolVar(&f.asJSON, "json", false, "print JSON")
	command.Flags().UintVar(&f.top, "top", 0, "list the `N` worst sites (default 10, or all with --json)")
	return command
}

func (f *usageFlags) run(command *cobra.Command, arguments []string) error {
	argument, given := f.target.argument(arguments)
	if !given {
		return errors.New("usage needs one process id, pod or file, as in 'oakum usage 412' or 'oakum usage shop.usage'")
	}
	if slices.Contains([]string{"json", "yaml", "wide", "table", "-"}, strings.ToLower(f.output)) {
		return errors.New("-o names the file to save the profile to; for JSON, use --json")
	}
	profile, err := loadUsage(command, f.target, argument, false)
	if err != nil {
		return err
	}
	PrintNotes(command, profile.Notes...)
	if f.output != "" {
		if err := WriteFile(command, f.output, 0o666, profile.Save); err != nil {
			return err
		}
	}
	top := int(min(f.top, math.MaxInt32))
	switch {
	case top == 0 && f.asJSON:
		top = len(profile.Sites)
	case top == 0:
		top = usageTableSites
	}
	if f.asJSON {
		return report.WriteJSON(command.OutOrStdout(), profile.Report(top))
	}
	return profile.Report(top).WriteTable(command.OutOrStdout())
}

// loadUsage fails for a target that has no stats, unless its verdict alone will do.
func loadUsage(command *cobra.Command, flags *TargetFlags, argument string, verdictWillDo bool) (*usage.Profile, error) {
	if !IsTarget(argument) {
		return usage.Open(argument)
	}
	target, err := flags.Resolve(command, argument)
	if err != nil {
		return nil, err
	}
	found, err := target.Report(true)
	if err != nil {
		return nil, err
	}
	if report.Rediagnose(found); verdictWillDo && (!found.Stats.GetActive() || found.Summary.GetEnded() != nil) {
		watched, err := target.Why(briefWatch)
		if err != nil {
			return nil, err
		}
		watched.Stats = found.Stats
		return usage.Unseen(watched, cmp.Or(found.Stats.GetNote(), "There are no stats, so there is only a verdict.")), nil
	}
	saved, err := target.Usage()
	if err != nil {
		return nil, err
	}
	profile, err := usage.Decode(saved)
	if err == nil {
		profile.SetVerdict(found)
	}
	return profile, err
}
