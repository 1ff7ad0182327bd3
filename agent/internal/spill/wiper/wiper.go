// Package wiper overwrites spill files in clear text once no process can read them any more, however
// those processes ended.
//
// Imports: spill/handover.
package wiper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/spill/handover"
)

const (
	stepBytes = 1 << 20
	// Zeroes that wait in the page cache count against the cgroup that the command ran in.
	syncEveryBytes = 16 << 20
	// Long enough to take what is queued.
	lastCall = 100 * time.Millisecond
)

// Serve takes files until awaitSenders has returned and every file has been overwritten.
func Serve(listener *net.UnixListener, awaitSenders func()) {
	type event struct{}
	arrived, finished := make(chan *net.UnixConn), make(chan event)
	go func() {
		defer close(arrived)
		for {
			connection, err := listener.AcceptUnix()
			if errors.Is(err, os.ErrDeadlineExceeded) {
				return
			}
			if err != nil {
				time.Sleep(lastCall)
				continue
			}
			arrived <- connection
		}
	}()
	go func() {
		awaitSenders()
		finished <- event{}
	}()
	// A process that still has a file may fork, and its child send another.
	for busy := 1; busy > 0 || arrived != nil; {
		select {
		case connection, open := <-arrived:
			if !open {
				arrived = nil
				continue
			}
			busy++
			go func() {
				// There is nobody left to tell of a failure.
				_ = wipeWhenUnused(connection)
				finished <- event{}
			}()
		case <-finished:
			if busy--; busy == 0 {
				_ = listener.SetDeadline(time.Now().Add(lastCall))
			}
		}
	}
}

func wipeWhenUnused(connection *net.UnixConn) error {
	request, err := handover.Receive(connection, 2)
	_ = connection.Close()
	if err != nil {
		return err
	}
	defer request.Close()
	if user := os.Geteuid(); user != 0 && request.User != uint32(user) {
		return fmt.Errorf("user %d is not ours", request.User)
	}
	token := request.Files[1]
	request.Files = request.Files[:1]
	if err := awaitLastMapping(token); err != nil {
		return err
	}
	return overwrite(request.Files[0])
}

// awaitLastMapping closes token. A lock lasts as long as any mapping made through its descriptor,
// and forked children inherit the allocator's until they exec or end.
func awaitLastMapping(token int) error {
	own, err := unix.Open(fmt.Sprint("/proc/self/fd/", token), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return errors.Join(err, unix.Close(token))
	}
	defer unix.Close(own)
	if err := errors.Join(unix.Flock(token, unix.LOCK_SH|unix.LOCK_NB), unix.Close(token)); err != nil {
		return err
	}
	for {
		if err := unix.Flock(own, unix.LOCK_EX); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// overwrite puts zeroes on the disk wherever the file has data.
func overwrite(file int) error {
	zeroes, unsynced := make([]byte, stepBytes), 0
	for offset, end := int64(0), int64(0); ; {
		var err error
		if offset == end {
			if offset, err = unix.Seek(file, end, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
				return unix.Fdatasync(file)
			} else if err != nil {
				return err
			}
			if end, err = unix.Seek(file, offset, unix.SEEK_HOLE); err != nil {
				return err
			}
		}
		written, err := unix.Pwrite(file, zeroes[:min(end-offset, stepBytes)], offset)
		if err != nil {
			return err
		}
		offset += int64(written)
		if unsynced += written; unsynced >= syncEveryBytes {
			unsynced = 0
			_ = unix.Fdatasync(file) // a failure must not spare the rest
		}
	}
}
