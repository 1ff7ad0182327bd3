package local

import (
	"fmt"

	"github.com/spf13/pflag"

	"oakum.io/oakum/agent/internal/daemon"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
	"oakum.io/oakum/injector/contract"
)

// stateFlags are about the last reports of dead containers.
type stateFlags struct{ dir, limit string }

func (f *stateFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.dir, "state-dir", "", "`DIRECTORY` for dead containers' reports and for history (default: memory, until the agent ends)")
	flags.StringVar(&f.limit, "state-limit", "64Mi", "the most to keep in --state-dir, a `SIZE`")
}

func (f *stateFlags) apply(config *daemon.Config) error {
	limit, err := contract.ParseSize(f.limit)
	if err != nil || limit < history.LeastLimitBytes {
		return fmt.Errorf("--state-limit: %q is not a size of 1Mi or more, such as 64Mi or 100M", f.limit)
	}
	if f.dir != "" {
		if err := needDirectory("--state-dir", f.dir); err != nil {
			return err
		}
	}
	debuginfod, err := symbolize.DebuginfodFromEnv()
	if err != nil {
		return err
	}
	config.StateDir, config.StateLimitBytes = f.dir, int64(limit)
	config.Namer = isolated.New(isolated.Config{Proc: string(config.Proc), Log: config.Log, Debuginfod: debuginfod})
	return nil
}
