package dmcrypt

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Anyone on the node may take a free device between our finding and our using it.
const loopAttempts = 64

// attachLoop returns a loop device over file, which detaches itself at its last close.
func (k *Kernel) attachLoop(file int, bytes int64) (loop int, number uint64, err error) {
	for attempt := range loopAttempts {
		if loop, number, err = k.tryFreeLoop(file, bytes); !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
			break
		}
		time.Sleep(time.Duration(attempt) * time.Millisecond)
	}
	return loop, number, err
}

func (k *Kernel) tryFreeLoop(file int, bytes int64) (int, uint64, error) {
	index, err := unix.IoctlRetInt(k.loopControl, unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return -1, 0, err
	}
	// The index is not the minor number where the module's max_part is set.
	text, err := os.ReadFile(fmt.Sprintf("/sys/block/loop%d/dev", index))
	if err != nil {
		return -1, 0, err
	}
	var minor uint32
	if _, err := fmt.Sscanf(strings.TrimSpace(string(text)), "7:%d", &minor); err != nil {
		return -1, 0, err
	}
	number := unix.Mkdev(loopMajor, minor)
	loop, err := k.openNode(unix.S_IFBLK, number)
	if err != nil {
		return -1, 0, err
	}
	// Direct I/O, or the cipher text would be cached as well. Partitions are not scanned for.
	config := unix.LoopConfig{Fd: uint32(file), Size: BlockBytes, Info: unix.LoopInfo64{
		Sizelimit: uint64(bytes), Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO,
	}}
	if err := unix.IoctlLoopConfigure(loop, &config); err != nil {
		_ = unix.Close(loop)
		return -1, 0, err
	}
	return loop, number, nil
}
