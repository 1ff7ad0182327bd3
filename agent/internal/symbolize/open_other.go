//go:build !linux

package symbolize

import (
	"errors"
	"os"
)

// Only Linux can resolve a name as if a directory were the root.
func (root) open(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func openRegular(name string) (*os.File, error) {
	if err := checkRegular(os.Stat(name)); err != nil {
		return nil, err
	}
	return os.Open(name)
}
