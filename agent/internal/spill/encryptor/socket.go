package encryptor

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/spill/handover"
)

// OpenDetached opens a volume through a mount of our own. A socket keeps its mount busy, and the
// kubelet could not unmount that one to delete the pod.
func OpenDetached(path string) (int, error) {
	return unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
}

// directoriesIn looks at no more than that many entries. A missing volume has none.
func directoriesIn(volume string, atMost int) (names []string) {
	directory, err := os.OpenFile(volume, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer directory.Close()
	entries, _ := directory.ReadDir(atMost)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// A socket is in a directory that a pod controls. Its name is only ever made, looked at or unlinked,
// none of which follows a link.
type socket struct {
	directory int
	inode     uint64
	listener  *net.UnixListener
	// dropRequest gives up on the one that is waiting for its turn.
	dropRequest func()
}

// listen needs a umask of 0, since a chmod would follow whatever the pod had put there meanwhile.
func listen(openVolume func(string) (int, error), volumePath, container string) (*socket, error) {
	volume, err := openVolume(volumePath)
	if err != nil {
		return nil, err
	}
	defer unix.Close(volume)
	directory, err := unix.Openat2(volume, container, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	if err != nil {
		return nil, err
	}
	_ = unix.Unlinkat(directory, abi.EncryptorSocketName, 0)
	listener, err := net.ListenUnix(handover.Network, &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", directory, abi.EncryptorSocketName)})
	if err != nil {
		return nil, errors.Join(err, unix.Close(directory))
	}
	listener.SetUnlinkOnClose(false)
	made := &socket{directory: directory, listener: listener}
	made.inode = made.inodeAtName()
	return made, nil
}

// inodeAtName is 0 if no socket is there.
func (s *socket) inodeAtName() uint64 {
	var status unix.Stat_t
	if unix.Fstatat(s.directory, abi.EncryptorSocketName, &status, unix.AT_SYMLINK_NOFOLLOW) != nil || status.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return 0
	}
	return status.Ino
}

func (s *socket) isInPlace() bool { return s.inode != 0 && s.inodeAtName() == s.inode }

// Without the name, a process can tell that there is no encryption before it needs any.
func (s *socket) remove() {
	if s.isInPlace() {
		_ = unix.Unlinkat(s.directory, abi.EncryptorSocketName, 0)
	}
	_ = unix.Close(s.directory)
	_ = s.listener.Close()
	s.dropRequest()
}
