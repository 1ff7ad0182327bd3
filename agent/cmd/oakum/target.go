package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/process"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/shm"
)

// A target is the process that stats or leaks reports on.
type target struct {
	pid      process.PID
	snapshot *shm.Snapshot // nil if it has the library but no segment
}

type table interface{ WriteTable(io.Writer) error }

// reportOnTarget gives a command a PID argument and a --json flag, and has it print what build returns.
func reportOnTarget(command *cobra.Command, build func(target) table) *cobra.Command {
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, arguments []string) error {
		if len(arguments) != 1 {
			return fmt.Errorf("%s needs one process id, as in '%s 412'", command.Name(), command.CommandPath())
		}
		found, err := readTarget(arguments[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return report.WriteJSON(command.OutOrStdout(), build(found))
		}
		return build(found).WriteTable(command.OutOrStdout())
	}
	return command
}

func readTarget(argument string) (target, error) {
	pid, err := process.ParsePID(argument)
	if err != nil {
		return target{}, err
	}
	snapshot, err := pid.Snapshot()
	if errors.Is(err, process.ErrNoSegment) {
		err = pid.CheckLoaded()
	}
	return target{pid, snapshot}, err
}

func inactiveNote(outline process.Outline) string {
	note := "The allocator is loaded but has no stats: the heap has not reached 4 MiB, or the program has its own malloc."
	if len(outline.Descendants) > 0 {
		note += " These descendants have stats: " + strings.Trim(fmt.Sprint(outline.Descendants), "[]") + "."
	}
	return note
}
