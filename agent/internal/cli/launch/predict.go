package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze/lifetime"
	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/internal/symbolize"
)

var predictorHelper = Helper{"internal-predictor", 4, predict}

const (
	statsDirectoryVariable = "OAKUM_STATS_DIR"
	predictEvery           = 2 * time.Second
	// The last of the predictor's arguments says who made the stats directory.
	ownDirectory, usersDirectory = "own", "given"
)

// StartPredictor leaves behind a process that predicts lifetimes for this one and its descendants, as
// StartServer does for metrics. They meet in a stats directory: the user's, or else a temporary one.
// It returns the command's environment with that directory in it.
func StartPredictor(modelPath string, environment []string) ([]string, error) {
	if _, err := lifetime.Load(modelPath); err != nil {
		return nil, fmt.Errorf("--model: %w", err)
	}
	model, err := os.Open(modelPath)
	if err != nil {
		return nil, fmt.Errorf("--model: %w", err)
	}
	defer model.Close()
	directory, owner, err := chooseStatsDirectory()
	if err != nil {
		return nil, fmt.Errorf("--model needs a directory for stats, from %s or TMPDIR: %w", statsDirectoryVariable, err)
	}
	if err := predictorHelper.start(model, directory, owner); err != nil {
		return nil, fmt.Errorf("starting the predictor: %w", err)
	}
	return withVariable(environment, statsDirectoryVariable, directory), nil
}

func chooseStatsDirectory() (directory, owner string, err error) {
	if directory, owner = strings.TrimSpace(os.Getenv(statsDirectoryVariable)), usersDirectory; directory == "" {
		directory, err = os.MkdirTemp("", "oakum-")
		owner = ownDirectory
	} else {
		err = unix.Access(directory+"/.", unix.W_OK|unix.X_OK)
	}
	if err == nil {
		directory, err = filepath.Abs(directory)
	}
	return directory, owner, err
}

func predict(command process.PID, arguments []string) error {
	directory, owner := arguments[0], arguments[1]
	if owner == ownDirectory {
		defer os.RemoveAll(directory)
	}
	model, err := lifetime.Load(fmt.Sprint("/proc/self/fd/", handedDescriptor))
	if err != nil {
		return err
	}
	dir, err := statsdir.OpenOwn(directory)
	if err != nil {
		return err
	}
	defer dir.Close()
	var advisor lifetime.Advisor
	budget := lifetime.NewBudget()
	wait.UntilWithContext(whileAlive(command), func(ctx context.Context) {
		if !budget.Wait(ctx) {
			return
		}
		started := time.Now()
		// There is nobody to tell of a failure, and the command does well enough with no predictions.
		_ = dir.VisitSurveyed(new(statsdir.Budget), func(segment statsdir.Segment) {
			if segment.Err == nil && segment.PID != 0 {
				advisor.Review(model, segment.Snapshot, namerOf(process.PID(segment.PID)))
			}
		})
		_ = dir.SetPredictions(advisor.Conclude())
		budget.Charge(time.Since(started))
	}, predictEvery)
	return nil
}

// A model needs no lines, so symbol tables are enough.
func namerOf(pid process.PID) lifetime.Namer {
	return func(mappings []abi.Mapping, stacks [][]uint64) [][]symbolize.Frame {
		frames, _ := pid.Namer(symbolize.Options{}).Stacks(mappings, stacks)
		return frames
	}
}
