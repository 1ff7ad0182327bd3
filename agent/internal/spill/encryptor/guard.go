package encryptor

import (
	"math/rand/v2"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A loop device writes as the kernel's root, whom ext4 lets take its reserved blocks and pass every
// quota. The allocator never makes use of that: it reserves space as itself before it writes, and
// not once a quarter of the disk is left. So a file that grows where there is no room is not its.
const (
	guardPeriod = 500 * time.Millisecond
	// Out of room is a tenth of the disk, well past where the allocator stops.
	leastFreeShare = 10
	// Writing to reserved space splits extents, which costs at most 12 bytes for each 4 KiB.
	extentsShare, extentsSlackBytes = 128, 1 << 20
	// A neighbour could free the disk and fill it again between two looks, and so let an honest file
	// grow. So it takes growth in this many periods, and no room at any of many looks at random times.
	mostOffences, looksPerPeriod = 4, 50
)

// guardDisk cuts a device off if its file grows while out of room. It closes file with the device.
func (p *pod) guardDisk(file int, device string, deviceBytes int64) {
	defer unix.Close(file)
	var allowedBytes int64 // 0 while there is room
	var offences int
	var offendedAt time.Time
	for p.node.Devices.Exists(device) {
		heldBytes := bytesHeld(file)
		withSlack := heldBytes + heldBytes/extentsShare + extentsSlackBytes
		switch {
		case !p.node.IsOutOfRoom(file):
			allowedBytes, offences = 0, 0
		case allowedBytes == 0:
			allowedBytes = withSlack
		case heldBytes <= allowedBytes || time.Since(offendedAt) < guardPeriod:
		case offences+1 < mostOffences:
			allowedBytes, offences, offendedAt = withSlack, offences+1, time.Now()
		default:
			err := p.node.Devices.CutOff(device, deviceBytes)
			if err == nil {
				p.node.Log.Warn("cut off a device that took space which its pod may not have", "pod_uid", p.uid)
				return
			}
			p.complain("cannot cut off a device", err)
			offendedAt = time.Now()
		}
		rest := guardPeriod
		if offences > 0 {
			rest = rand.N(2 * guardPeriod / looksPerPeriod)
		}
		select {
		case <-time.After(rest):
		case <-p.ended:
			return
		}
	}
}

func bytesHeld(file int) int64 {
	var status unix.Stat_t
	_ = unix.Fstat(file, &status) // it cannot fail on ext4 or XFS, short of a shutdown
	return status.Blocks * 512
}

// IsOutOfRoom reports whether the file's disk is nearly full, or one of its quotas is exceeded.
func IsOutOfRoom(file int) bool {
	var disk unix.Statfs_t
	var status unix.Stat_t
	if unix.Fstatfs(file, &disk) != nil || unix.Fstat(file, &status) != nil {
		return false
	}
	const user, group, project = 0, 1, 2
	return disk.Bavail < disk.Blocks/leastFreeShare ||
		isOverQuota(file, user, status.Uid) || isOverQuota(file, group, status.Gid) || isOverQuota(file, project, projectOf(file))
}

// isOverQuota is false where quotas are off, and before Linux 5.14, which cannot be asked by descriptor.
func isOverQuota(file int, kind uintptr, id uint32) bool {
	const getQuota, quotaBlockBytes = 0x800007, 1024
	var quota struct { // if_dqblk
		hardBlocks, softBlocks, usedBytes uint64
		_                                 [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, uintptr(file), getQuota<<8|kind, uintptr(id), uintptr(unsafe.Pointer(&quota)), 0, 0)
	return errno == 0 && quota.hardBlocks != 0 && quota.usedBytes/quotaBlockBytes > quota.hardBlocks
}

func projectOf(file int) uint32 {
	const getAttributes = 0x801c581f // FS_IOC_FSGETXATTR
	var attributes struct {          // fsxattr
		_       [3]uint32
		project uint32
		_       [3]uint32
	}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(file), getAttributes, uintptr(unsafe.Pointer(&attributes)))
	return attributes.project
}
