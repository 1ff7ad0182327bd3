package local

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/cli"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize"
)

const maxSymbolizeInputBytes = 64 << 20

type symbolizeFlags struct {
	directories, files []string
	root, output       string
	asJSON             bool
}

func newSymbolizeCommand() *cobra.Command {
	var f symbolizeFlags
	command := &cobra.Command{
		Use:   "symbolize [FILE]",
		Short: "Add functions and lines to a saved leak report or profile of a stripped program",
		Long: "Add functions and lines to the output of 'oakum leaks --json' or 'oakum profile', read from FILE or\n" +
			"standard input. Debug files are recognised by build id. The servers in $DEBUGINFOD_URLS are asked for the rest.",
		Example: "  kubectl oakum leaks pod/shop --previous --json | oakum symbolize --debug-dir build/\n" +
			"  oakum symbolize heap.pb.gz --debug-file shop.debug -o named.pb.gz",
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.directories, "debug-dir", nil, "a `DIRECTORY` to search for debug files, under any names; repeatable")
	flags.StringArrayVar(&f.files, "debug-file", nil, "a debug `FILE`, or the program before it was stripped; repeatable")
	flags.StringVar(&f.root, "root", "", "a `DIRECTORY` with the unpacked image, in which modules are found by path")
	flags.StringVarP(&f.output, "output", "o", "", "write to `FILE`, or - for standard output; needed for a profile")
	flags.BoolVar(&f.asJSON, "json", false, "print a leak report as JSON")
	return command
}

func (f *symbolizeFlags) run(command *cobra.Command, arguments []string) error {
	names, err := f.symbolizer()
	if err != nil {
		return err
	}
	source, input, err := readSaved(command.InOrStdin(), arguments)
	if err != nil {
		return err
	}
	var result bytes.Buffer
	var named, unnamed int
	switch {
	case !pprof.IsGzipped(input):
		named, unnamed, err = resolveLeaks(&result, input, names, f.asJSON)
	case f.asJSON || f.output == "":
		err = errors.New("it is a profile, so give -o FILE, and no --json")
	default:
		named, unnamed, err = pprof.Resolve(&result, input, names)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	command.PrintErrf("Named %d of the %d calls that had no line.\n", named, unnamed)
	cli.PrintNotes(command, report.MissingSymbols(names.Problems(), report.Full.SymbolNotes)...)
	return cli.WriteFile(command, cmp.Or(f.output, "-"), 0o666, cli.Bytes(result.Bytes()))
}

func (f *symbolizeFlags) symbolizer() (*symbolize.Symbolizer, error) {
	servers, err := symbolize.DebuginfodFromEnv()
	if err != nil {
		return nil, err
	}
	if f.root != "" {
		if err := needDirectory("--root", f.root); err != nil {
			return nil, err
		}
	} else if servers == nil && len(f.directories)+len(f.files) == 0 {
		return nil, errors.New("say where the symbols are: give --debug-dir, --debug-file or --root, or set DEBUGINFOD_URLS")
	}
	files := symbolize.DebugFiles{}
	for _, directory := range f.directories {
		if err := needDirectory("--debug-dir", directory); err != nil {
			return nil, err
		}
		if err := files.AddDirectory(directory); err != nil {
			return nil, fmt.Errorf("--debug-dir %s: %w", directory, err)
		}
	}
	for _, file := range f.files {
		if err := files.AddFile(file); err != nil {
			return nil, fmt.Errorf("--debug-file %s: %w", file, err)
		}
	}
	return symbolize.New(f.root, symbolize.Options{DebugInfo: true, DebugFiles: files, Debuginfod: servers}), nil
}

func readSaved(input io.Reader, arguments []string) (source string, data []byte, err error) {
	source = "standard input"
	if len(arguments) == 1 && arguments[0] != "-" {
		file, err := os.Open(arguments[0])
		if err != nil {
			return "", nil, err
		}
		defer file.Close()
		source, input = arguments[0], file
	}
	data, err = io.ReadAll(io.LimitReader(input, maxSymbolizeInputBytes+1))
	if len(data) > maxSymbolizeInputBytes {
		err = fmt.Errorf("%s is over the limit of %d bytes", source, maxSymbolizeInputBytes)
	}
	return source, data, err
}
