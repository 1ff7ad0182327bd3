package encryptor

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	confinedVariable = "ENCRYPTOR_IS_CONFINED"
	// For devices and mounts, for their nodes, and to give a node to a pod's user.
	neededCapabilities uint64 = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_MKNOD | 1<<unix.CAP_CHOWN
)

// Confine starts the program again with no network and only the capabilities that it needs.
// Kubernetes can give a privileged container neither. Both belong to one thread, hence the exec.
func Confine() error {
	if os.Getenv(confinedVariable) != "" {
		return nil
	}
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	for capability := range uintptr(64) {
		if neededCapabilities>>capability&1 != 0 {
			continue
		}
		// EINVAL: this kernel has no such capability.
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	sets := [2]unix.CapUserData{{Effective: uint32(neededCapabilities), Permitted: uint32(neededCapabilities)}}
	if err := errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
	); err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return unix.Exec(program, os.Args, append(os.Environ(), confinedVariable+"=1"))
}
