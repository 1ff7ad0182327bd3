package symbolize

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// open resolves name as the process would, so that no symlink or ".." leads out of the root.
func (r root) open(name string) (*os.File, error) {
	directory, err := os.OpenFile(string(r), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	fd, err := unix.Openat2(int(directory.Fd()), name, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return r.openWithoutOpenat2(name)
	}
	if err != nil {
		return nil, err
	}
	return reopenRegular(os.NewFile(uintptr(fd), name))
}

// openWithoutOpenat2 serves kernels before 5.6. It is as safe, but refuses some harmless symlinks.
func (r root) openWithoutOpenat2(name string) (*os.File, error) {
	directory, err := os.OpenRoot(string(r))
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	handle, err := directory.OpenFile(strings.TrimLeft(name, "/"), unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	return reopenRegular(handle)
}

func openRegular(name string) (*os.File, error) {
	handle, err := os.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	return reopenRegular(handle)
}

// reopenRegular takes an O_PATH handle, and closes it. Merely opening a FIFO or a device can block or
// have effects, so the file is opened for reading only once its type is known.
func reopenRegular(handle *os.File) (*os.File, error) {
	defer handle.Close()
	if err := checkRegular(handle.Stat()); err != nil {
		return nil, err
	}
	// O_NONBLOCK keeps a lease on the file from stalling the open.
	return os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", handle.Fd()), os.O_RDONLY|unix.O_NONBLOCK, 0)
}
