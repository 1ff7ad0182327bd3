package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/cli/launch"
)

const exactLibraryName = "liboakum-exact.so"

func newCflagsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cflags",
		Short: "Print the compiler flags that make a test build record how it uses its heap",
		Long: "Print flags for gcc or clang, for C or C++. Give the same ones when compiling and when linking.\n" +
			"The program then writes PROGRAM.oakum-usage, or the file that OAKUM_USAGE_FILE names, for `oakum usage`.",
		Example: "  cc $(oakum cflags) prog.c -o prog && ./prog && oakum usage prog.oakum-usage\n" +
			"  make CFLAGS=\"-O2 $(oakum cflags)\" LDFLAGS=\"$(oakum cflags)\"",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			library, err := launch.FindLibrary(exactLibraryName)
			if err != nil {
				return err
			}
			flags, err := exactFlags(filepath.Dir(library))
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), flags)
			return err
		},
	}
}

// exactFlags reads the flags that were installed with the library in directory.
func exactFlags(directory string) (string, error) {
	if at := strings.IndexFunc(directory, needsQuoting); at >= 0 {
		return "", fmt.Errorf("%s is in %q, and a shell or the linker would misread the %q in that; install oakum elsewhere",
			exactLibraryName, directory, []rune(directory[at:])[0])
	}
	template, err := os.ReadFile(filepath.Join(directory, "exact", "flags"))
	if err != nil {
		return "", fmt.Errorf("the directory exact, which belongs beside %s, is incomplete: %w", exactLibraryName, err)
	}
	var flags []string
	for line := range strings.Lines(string(template)) {
		if !strings.HasPrefix(line, "#") {
			flags = append(flags, strings.Fields(line)...)
		}
	}
	return strings.ReplaceAll(strings.Join(flags, " "), "@DIR@", directory), nil
}

// The flags pass unquoted through shells, makefiles and -Wl.
func needsQuoting(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+@~=", r)
}
