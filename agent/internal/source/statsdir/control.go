package statsdir

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
)

const controlMode = 0o644

// KillSwitchOn reports whether the control file holds the container's processes in observe mode.
func (d *Dir) KillSwitchOn() bool {
	header, _ := d.readControl(abi.ControlHeaderBytes)
	return bytes.Equal(header, abi.EncodeControl(abi.ModeObserve))
}

// SetKillSwitch writes the control file, unless it already says the same. It keeps the predictions,
// unless there is no room for a second copy of them.
func (d *Dir) SetKillSwitch(on bool) error {
	// Processes take a missing file as no news, so turning the switch off is a write too.
	ceiling := abi.ModeUnset
	if on {
		ceiling = abi.ModeObserve
	}
	return d.changeControl(func() error {
		header, err := d.readControl(abi.ControlHeaderBytes)
		if bytes.Equal(header, abi.EncodeControl(ceiling)) || (!on && errors.Is(err, fs.ErrNotExist)) {
			return nil
		}
		current, _ := d.readControl(abi.MaxControlBytes)
		_, predictions := abi.DecodeControl(current)
		if len(predictions) > 0 && d.replace(abi.ControlFileName, abi.EncodeControl(ceiling, predictions...)) == nil {
			return nil
		}
		return d.replace(abi.ControlFileName, abi.EncodeControl(ceiling))
	})
}

// SetPredictions writes the control file, unless it already says the same. It keeps the kill switch.
func (d *Dir) SetPredictions(predictions []abi.Prediction) error {
	return d.changeControl(func() error {
		current, err := d.readControl(abi.MaxControlBytes)
		missing := errors.Is(err, fs.ErrNotExist)
		if err != nil && !missing {
			return err // The switch may be on.
		}
		ceiling, _ := abi.DecodeControl(current)
		wanted := abi.EncodeControl(ceiling, predictions...)
		if bytes.Equal(current, wanted) || (missing && len(predictions) == 0) {
			return nil
		}
		return d.replace(abi.ControlFileName, wanted)
	})
}

func (d *Dir) changeControl(change func() error) error {
	unlock, err := d.lock()
	if err == nil {
		defer unlock()
		err = change()
	}
	if err != nil {
		return fmt.Errorf("writing the control file: %w", err)
	}
	return nil
}

func (d *Dir) readControl(mostBytes int) ([]byte, error) {
	file, err := d.openPlain(abi.ControlFileName)
	if err != nil {
		return nil, err
	}
	defer file.close()
	raw := make([]byte, mostBytes)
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
