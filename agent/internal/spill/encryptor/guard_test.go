package encryptor

import (
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func await(t *testing.T, what string, check func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !check(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func TestOnlyADeviceThatTakesSpaceWhereThereIsNoRoomIsCutOff(t *testing.T) {
	const step = 2 << 20
	n := startNode(t)
	socket, file := n.addPod(1), n.spillFile()
	if errno, _ := n.ask(socket, version, file); errno != 0 {
		t.Fatal(errno)
	}
	must(t, unix.Unlink(socket)) // which must not end the guard
	held := int64(0)
	grow := func() {
		held += step
		must(t, unix.Fallocate(file, 0, 0, held))
		time.Sleep(2 * guardPeriod)
	}
	grow()
	grow()
	n.devices.outOfRoom.Store(true)
	time.Sleep(2 * guardPeriod)
	_, err := unix.Pwrite(file, make([]byte, held), 0)
	must(t, err)
	if time.Sleep(2 * guardPeriod); n.devices.cutOff.Load() {
		t.Fatal("a device that only used what it had reserved was cut off")
	}
	// As when a neighbour frees the disk for a moment, again and again.
	for range mostOffences + 1 {
		n.devices.outOfRoom.Store(false)
		time.Sleep(guardPeriod / 5)
		n.devices.outOfRoom.Store(true)
		grow()
	}
	if n.devices.cutOff.Load() {
		t.Fatal("a device that grew while there was room was cut off")
	}
	await(t, "the device is cut off", func() bool {
		grow()
		return n.devices.cutOff.Load()
	})
}

func TestTheGuardLetsGoOfTheFileWithItsDevice(t *testing.T) {
	n := startNode(t)
	file := n.spillFile()
	watcher := n.open("/proc/self/fd/"+strconv.Itoa(file), unix.O_RDWR)
	must(t, unix.Flock(file, unix.LOCK_EX))
	if errno, _ := n.ask(n.addPod(1), version, file); errno != 0 {
		t.Fatal(errno)
	}
	must(t, unix.Dup3(watcher, file, unix.O_CLOEXEC)) // closes our copy, and leaves the cleanup one to close
	n.devices.gone.Store(true)
	await(t, "the file is closed", func() bool { return unix.Flock(watcher, unix.LOCK_EX|unix.LOCK_NB) == nil })
}

func TestOverlaysAndFileSystemsThatAPodCouldServeAreRefused(t *testing.T) {
	for kind, want := range map[int64]bool{
		unix.EXT4_SUPER_MAGIC: true, unix.XFS_SUPER_MAGIC: true,
		unix.OVERLAYFS_SUPER_MAGIC: false, unix.FUSE_SUPER_MAGIC: false, unix.NFS_SUPER_MAGIC: false,
	} {
		if isOnDisk(kind) != want {
			t.Errorf("%#x is accepted: %t", kind, !want)
		}
	}
}
