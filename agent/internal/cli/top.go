package cli

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/client"
	"oakum.io/oakum/agent/internal/export/text"
)

const clearScreen = "\x1b[H\x1b[2J"

type topFlags struct {
	*clusterFlags
	*Output
	scope                           client.Scope
	allNamespaces, watch, noHeaders bool
}

func newTopCommand() *cobra.Command {
	command := &cobra.Command{Use: "top", Short: "List containers with their verdicts, worst first", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	f := &topFlags{clusterFlags: addClusterFlags(command), Output: AddOutputFlags(command)}
	flags := command.Flags()
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "list every namespace that you may see")
	flags.StringVarP(&f.scope.Selector, "selector", "l", "", "list only pods whose labels match a `SELECTOR`, such as app=web")
	flags.BoolVarP(&f.scope.Previous, "previous", "p", false, "list dead containers as they were last seen, OOM kills first")
	flags.BoolVarP(&f.watch, "watch", "w", false, "list them again whenever the agents have new figures")
	flags.BoolVar(&f.noHeaders, "no-headers", false, "leave out the table's first line")
	f.addNodeFlag(command, "list only the node of this `NAME`")
	command.RunE = func(command *cobra.Command, _ []string) error { return printable(f.run(command)) }
	return command
}

func (f *topFlags) run(command *cobra.Command) error {
	cluster, namespace, err := f.connect()
	if err != nil {
		return err
	}
	if f.scope.Node = f.node; !f.allNamespaces {
		f.scope.Namespace = namespace
	}
	if !f.watch {
		listing, err := cluster.List(command.Context(), f.scope)
		if err != nil {
			return err
		}
		return f.show(command, listing)
	}

	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	separator := ""
	return cluster.Watch(ctx, f.scope, func(listing client.Listing) error {
		if !f.asJSON {
			if isTerminal(command.OutOrStdout()) {
				separator = clearScreen
			}
			_, _ = fmt.Fprint(command.OutOrStdout(), separator)
			separator = "\n"
		}
		return f.show(command, listing)
	})
}

func (f *topFlags) show(command *cobra.Command, listing client.Listing) error {
	defer warn(command, listing.Unanswered)
	if len(listing.Containers) == 0 && !f.asJSON {
		PrintNotes(command, f.nothingFound())
		return nil
	}
	slices.SortFunc(listing.Containers, agentv1.WorstFirst)
	if slices.ContainsFunc(listing.Containers, (*agentv1.Container).GetKillSwitch) {
		defer PrintNotes(command, "A kill switch is on, so some containers are only observed, and nothing of theirs is spilled.")
	}
	return f.Print(command, text.Containers{
		Containers: listing.Containers, Namespaces: f.allNamespaces, Previous: f.scope.Previous, NoHeaders: f.noHeaders,
	})
}

func (f *topFlags) nothingFound() string {
	what, where := "containers", "the namespaces that you may see"
	if f.scope.Previous {
		what = "dead containers"
	}
	if !f.allNamespaces {
		where = "the namespace " + f.scope.Namespace
	}
	return fmt.Sprintf("Found no %s in %s.", what, where)
}
