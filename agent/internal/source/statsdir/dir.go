// Package statsdir reads and writes one container's OAKUM_STATS_DIR from outside. The container controls
// everything in it, so no link or mount is followed, nothing but a plain file is opened, and all work is
// counted against a budget.
// Imports: abi.
package statsdir

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
)

// ErrNotPlain marks a link, FIFO, device, socket, directory or mount where a file should be.
var ErrNotPlain = errors.New("not a plain file with one name")

const stayInside = unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV

// Dir is an open stats directory. It stays the same directory whatever is renamed meanwhile.
type Dir struct{ fd int }

// Open opens a container's subdirectory of a stats volume. The volume's own path is trusted.
func Open(volume, container string) (*Dir, error) {
	if container == "." || strings.Contains(container, "/") {
		return nil, fmt.Errorf("%q is not a container's name", container)
	}
	volumeFD, err := openAt(unix.AT_FDCWD, volume, unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY})
	if err != nil {
		return nil, fmt.Errorf("opening the stats volume %s: %w", volume, err)
	}
	defer closeFD(volumeFD)
	fd, err := openAt(volumeFD, container, unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY, Resolve: stayInside})
	if err != nil {
		return nil, fmt.Errorf("opening %s in the stats volume %s: %w", container, volume, err)
	}
	return &Dir{fd}, nil
}

// OpenOwn opens a stats directory whose whole path is trusted.
func OpenOwn(path string) (*Dir, error) {
	fd, err := openAt(unix.AT_FDCWD, path, unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY})
	if err != nil {
		return nil, fmt.Errorf("opening the stats directory %s: %w", path, err)
	}
	return &Dir{fd}, nil
}

// Close releases the directory.
func (d *Dir) Close() { closeFD(d.fd) }

// Markers are what the library leaves as it loads. They outlast the process that made them.
type Markers struct {
	Loaded     bool
	StoodAside bool
}

// Markers looks the markers up by name, so it works in a directory of any size.
func (d *Dir) Markers() Markers {
	return Markers{Loaded: d.has(abi.LoadedMarkerName), StoodAside: d.has(abi.StoodAsideMarkerName)}
}

func (d *Dir) has(name string) bool {
	handle, err := d.pin(name)
	if err == nil {
		closeFD(handle)
	}
	return err == nil
}

// pin returns a handle on a plain file without opening it: merely opening a device can have effects.
func (d *Dir) pin(name string) (int, error) {
	handle, err := openAt(d.fd, name, unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW, Resolve: stayInside})
	if errors.Is(err, unix.EXDEV) {
		return -1, ErrNotPlain
	}
	if err != nil {
		return -1, err
	}
	var status unix.Stat_t
	err = unix.Fstat(handle, &status)
	if err == nil && (status.Mode&unix.S_IFMT != unix.S_IFREG || status.Nlink > 1) {
		err = ErrNotPlain
	}
	if err != nil {
		closeFD(handle)
		return -1, err
	}
	return handle, nil
}

func (d *Dir) openPlain(name string) (*plainFile, error) {
	handle, err := d.pin(name)
	if err != nil {
		return nil, err
	}
	defer closeFD(handle)
	// Going through the handle opens the very file that was checked. Without O_NONBLOCK, a lease
	// held by the pod would block this call for 45 seconds.
	fd, err := openAt(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(handle), unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK})
	if err != nil {
		return nil, err
	}
	return &plainFile{fd: fd}, nil
}

// A plainFile is read and never mapped, so it may shrink at any time.
type plainFile struct {
	fd        int
	bytesRead int
}

func (f *plainFile) ReadAt(into []byte, offset int64) (int, error) {
	n, err := unix.Pread(f.fd, into, offset)
	if err != nil {
		return 0, err
	}
	f.bytesRead += n
	if n < len(into) {
		return n, io.EOF
	}
	return n, nil
}

func (f *plainFile) close() { closeFD(f.fd) }

func openAt(dirFD int, name string, how unix.OpenHow) (int, error) {
	how.Flags |= unix.O_CLOEXEC
	for {
		if fd, err := unix.Openat2(dirFD, name, &how); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func closeFD(fd int) { _ = unix.Close(fd) }
