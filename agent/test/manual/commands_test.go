package manual

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"oakum.io/oakum/agent/internal/cli/local"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/commands.md")

const generatedMark = "<!-- `make docs` writes the rest of this page from the commands' help. -->\n"

// kubectlFlags are left out. cobra's own generator would repeat all twenty for every command.
func kubectlFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("kubectl", pflag.PanicOnError)
	clientcmd.BindOverrideFlags(new(clientcmd.ConfigOverrides), flags, clientcmd.RecommendedConfigOverrideFlags(""))
	flags.String(clientcmd.RecommendedConfigPathFlag, "", "")
	return flags
}

func describeFlag(f *pflag.Flag) string {
	_, usage := pflag.UnquoteUsage(f)
	names := "`--" + f.Name + "`"
	if f.Shorthand != "" {
		names = "`-" + f.Shorthand + "`, " + names
	}
	if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
		usage += " (default " + strings.Trim(f.DefValue, "[]") + ")"
	}
	return "- " + names + ": " + usage + "\n"
}

// describeCommands lists the flags that several commands share in one place.
func describeCommands(commands []*cobra.Command) string {
	kubectl, own, users := kubectlFlags(), map[*cobra.Command][]string{}, map[string][]string{}
	for _, command := range commands {
		takesKubectls := command.Flags().Lookup(clientcmd.FlagImpersonate) != nil
		command.Flags().VisitAll(func(f *pflag.Flag) {
			if line := describeFlag(f); !f.Hidden && (!takesKubectls || kubectl.Lookup(f.Name) == nil) {
				own[command], users[line] = append(own[command], line), append(users[line], command.Name())
			}
		})
	}
	var page, shared strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&page, "\n## oakum %s\n\n`oakum %s`: %s.\n", command.Name(), command.Use, command.Short)
		separator := "\n"
		for _, line := range own[command] {
			if names := users[line]; len(names) < 3 {
				page.WriteString(separator + line)
				separator = ""
			} else if names[0] == command.Name() {
				fmt.Fprintf(&shared, "%s (%s)\n", strings.TrimSpace(line), strings.Join(names, ", "))
			}
		}
	}
	return "\n## Shared flags\n\n" + shared.String() + page.String()
}

func TestThePageOfCommandsIsCurrent(t *testing.T) {
	const page = "docs/commands.md"
	t.Setenv("NODE_NAME", "")
	commands := slices.DeleteFunc(local.NewRoot("").Commands(), func(c *cobra.Command) bool { return c.Hidden })
	written, generated, _ := strings.Cut(read(t, page), generatedMark)
	switch fresh := describeCommands(commands); {
	case *update:
		if err := os.WriteFile(root+page, []byte(written+generatedMark+fresh), 0o644); err != nil {
			t.Fatal(err)
		}
	case generated != fresh:
		t.Errorf("%s is out of date; run 'make docs'", page)
	}
}
