package statsdir

import (
	"sync"

	"golang.org/x/sys/unix"
)

type directoryID struct{ device, inode uint64 }

// locked maps a directoryID to a channel that is closed when its lock is released.
var locked sync.Map

// lock keeps out this program's other writers of the same directory, and of no other, since a write may
// hang. A file lock would not do: the pod could take it, and so block the kill switch.
func (d *Dir) lock() (unlock func(), err error) {
	var status unix.Stat_t
	if err := unix.Fstat(d.fd, &status); err != nil {
		return nil, err
	}
	id, released := directoryID{status.Dev, status.Ino}, make(chan struct{})
	for {
		other, taken := locked.LoadOrStore(id, released)
		if !taken {
			return func() { locked.Delete(id); close(released) }, nil
		}
		<-other.(chan struct{})
	}
}
