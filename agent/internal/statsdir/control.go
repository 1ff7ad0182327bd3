package statsdir

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/shm"
)

const controlMode = 0o644

// KillSwitchOn reports whether the control file holds the container's processes in observe mode.
func (d *Dir) KillSwitchOn() bool {
	current, err := d.readControl()
	return err == nil && bytes.Equal(current, shm.EncodeControl(shm.ModeObserve))
}

// SetKillSwitch writes the control file, unless it already says the same.
func (d *Dir) SetKillSwitch(on bool) error {
	// Processes take a missing file as no news, so turning the switch off is a write too.
	wanted := shm.EncodeControl(shm.ModeUnset)
	if on {
		wanted = shm.EncodeControl(shm.ModeObserve)
	}
	current, err := d.readControl()
	if bytes.Equal(current, wanted) || (!on && errors.Is(err, fs.ErrNotExist)) {
		return nil
	}
	if err := d.replace(shm.ControlFileName, wanted); err != nil {
		return fmt.Errorf("writing the control file: %w", err)
	}
	return nil
}

func (d *Dir) readControl() ([]byte, error) {
	file, err := d.openPlain(shm.ControlFileName)
	if err != nil {
		return nil, err
	}
	defer file.close()
	raw := make([]byte, 2*len(shm.EncodeControl(shm.ModeUnset)))
	n, _ := file.ReadAt(raw, 0)
	return raw[:n], nil
}

// replace writes only to a file that it has just created, and rename does not follow a link.
func (d *Dir) replace(name string, content []byte) error {
	draft := "." + name + "-" + rand.Text()
	fd, err := openAt(d.fd, draft, unix.OpenHow{Flags: unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL, Mode: controlMode, Resolve: stayInside})
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), draft)
	_, err = file.Write(content)
	// The umask must not hide the file from a process that runs as another user.
	if err = errors.Join(err, file.Chmod(controlMode), file.Close()); err == nil {
		err = unix.Renameat(d.fd, draft, d.fd, name)
	}
	if err != nil {
		_ = unix.Unlinkat(d.fd, draft, 0)
	}
	return err
}
