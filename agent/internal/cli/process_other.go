//go:build !linux

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

type goHeaps struct{}

func (*TargetFlags) readProcess(*cobra.Command, string) (Target, error) {
	return nil, errors.New("the allocator runs only on Linux, so name a pod, as in pod/web-0")
}
