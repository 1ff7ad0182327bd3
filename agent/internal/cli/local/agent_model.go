package local

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"oakum.io/oakum/agent/internal/analyze/lifetime"
	"oakum.io/oakum/agent/internal/daemon"
)

// modelFlags are about predicting lifetimes.
type modelFlags struct {
	path     string
	optional bool
}

func (f *modelFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.path, "model", "", "predict new sites' lifetimes with this `FILE` from 'oakum train'; read again when it changes")
	flags.BoolVar(&f.optional, "model-optional", false, "start even if --model is missing or unusable, and wait for a good one")
}

func (f *modelFlags) apply(config *daemon.Config) error {
	config.ModelPath = f.path
	if f.optional && f.path == "" {
		return errors.New("--model-optional needs --model")
	}
	if f.optional || f.path == "" {
		return nil
	}
	if _, err := lifetime.Load(f.path); err != nil {
		return fmt.Errorf("--model: %w", err)
	}
	return nil
}
