package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/analyze/lifetime"
	"oakum.io/oakum/agent/internal/cli"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/report"
)

const mostEpochs = 1000

type trainFlags struct {
	output  string
	asJSON  bool
	options lifetime.Options
	test    testProfiles
}

// testProfiles is a flag that also takes the arguments after it, so that a shell's glob works.
type testProfiles struct {
	command *cobra.Command
	paths   []string
	from    int // the first of the command's arguments that came after the flag
}

func (t *testProfiles) String() string { return "" }
func (t *testProfiles) Type() string   { return "string" }

func (t *testProfiles) Set(path string) error {
	if t.paths == nil {
		t.from = t.command.Flags().NArg()
	}
	t.paths = append(t.paths, path)
	return nil
}

func (t *testProfiles) split(arguments []string) (train, test []string) {
	if t.paths == nil {
		return arguments, nil
	}
	return arguments[:t.from], slices.Concat(t.paths, arguments[t.from:])
}

type trainReport struct {
	HeldOut *lifetime.Evaluation `json:"held_out,omitempty"`
	Test    *lifetime.Evaluation `json:"test,omitempty"`
}

func newTrainCommand() *cobra.Command {
	var f trainFlags
	command := &cobra.Command{
		Use:   "train PROFILE... -o MODEL [--test PROFILE...]",
		Short: "Learn from saved profiles how long a program's objects live",
		Long: "Build a model that predicts the lifetimes of allocation sites from the names in their stacks, for\n" +
			"'oakum run --model' and 'oakum agent --model'. The profiles are those of 'oakum profile'.",
		Example: "  oakum train v1/*.pb.gz -o shop.model --test v2/*.pb.gz",
		RunE:    f.run,
	}
	f.test.command = command
	flags := command.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "the `FILE` to write the model to")
	flags.Var(&f.test, "test", "score the model on this `PROFILE` and all that follow it, and do not learn from them")
	flags.IntVar(&f.options.Epochs, "epochs", lifetime.DefaultEpochs, "how many times to go through the sites")
	flags.Uint64Var(&f.options.Seed, "seed", 1, "the same seed and profiles give the same model")
	flags.BoolVar(&f.asJSON, "json", false, "print the scores as JSON")
	return command
}

func (f *trainFlags) run(command *cobra.Command, arguments []string) error {
	trainPaths, testPaths := f.test.split(arguments)
	switch {
	case len(trainPaths) == 0:
		return errors.New("name the profiles to learn from, before any --test, as in 'oakum train heap.pb.gz -o shop.model'")
	case f.options.Epochs < 1 || f.options.Epochs > mostEpochs:
		return fmt.Errorf("--epochs is %d, but must be from 1 to %d", f.options.Epochs, mostEpochs)
	}
	if err := checkModelOutput(f.output); err != nil {
		return err
	}
	train, err := readExamples(command, trainPaths)
	if err != nil {
		return err
	}
	var test *lifetime.Examples
	if testPaths != nil {
		if test, err = readExamples(command, testPaths); err != nil {
			return fmt.Errorf("--test: %w", err)
		}
	}
	started := time.Now()
	f.options.Progress = func(epoch int, loss float64) {
		command.PrintErrf("Epoch %d of %d: loss %.3f after %s\n", epoch, f.options.Epochs, loss, time.Since(started).Round(time.Second))
	}
	trained, err := lifetime.Train(train, f.options)
	if err != nil {
		return err
	}
	file := trained.Model.Encode()
	if err := cli.WriteFile(command, f.output, 0o644, cli.Bytes(file)); err != nil {
		return err
	}
	command.PrintErrf("Wrote %s, of %s.\n", f.output, report.Size(uint64(len(file))))
	scores := trainReport{HeldOut: trained.HeldOut}
	if test != nil {
		if scores.Test, err = trained.Test(test); err != nil {
			return err
		}
	}
	if f.asJSON {
		return report.WriteJSON(command.OutOrStdout(), scores)
	}
	return scores.writeTables(command.OutOrStdout())
}

func (r trainReport) writeTables(out io.Writer) (err error) {
	if r.HeldOut == nil {
		_, err = fmt.Fprintln(out, "Held out: none, as there are too few sites.")
	} else {
		err = r.HeldOut.WriteTable(out, "Held out")
	}
	if err == nil && r.Test != nil {
		err = r.Test.WriteTable(out, "\nTest")
	}
	return err
}

// checkModelOutput finds out before a long training, and saves a profile from 'train -o *.pb.gz'.
func checkModelOutput(path string) error {
	if path == "" || path == "-" {
		return errors.New("name a file for the model, as in -o shop.model")
	}
	status, err := os.Stat(path)
	if err != nil {
		return needDirectory("-o", filepath.Dir(path))
	}
	if _, err := lifetime.Load(path); !status.Mode().IsRegular() || errors.Is(err, lifetime.ErrNotAModel) {
		return fmt.Errorf("-o: %s exists and is not a model, so it is left alone", path)
	}
	return nil
}

func readExamples(command *cobra.Command, paths []string) (*lifetime.Examples, error) {
	examples, total := new(lifetime.Examples), 0
	for _, path := range paths {
		source, data, err := readSaved(command.InOrStdin(), []string{path})
		if err != nil {
			return nil, err
		}
		sites, err := pprof.ReadSurvey(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		measured := 0
		for _, site := range sites {
			if site.Measured.Known() {
				measured++
			}
			if err := examples.Add(lifetime.Measurement{
				Site:  lifetime.Site{Frames: site.Frames, SlotBytes: site.SlotBytes},
				Class: site.Measured, Samples: site.Samples, Allocations: site.Allocations,
			}); err != nil {
				return nil, err
			}
		}
		command.PrintErrf("Read %s: %d of its %d surveyed sites have a measured lifetime.\n", report.Printable(source), measured, len(sites))
		total += measured
	}
	if total == 0 {
		return nil, fmt.Errorf("%w; save profiles with 'oakum profile' from a process that has run for some minutes", lifetime.ErrNoExamples)
	}
	return examples, nil
}
