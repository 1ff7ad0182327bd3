package executable

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// GainsPrivileges reports whether the program is setuid or setgid, or has file capabilities. When
// running it does change the caller's privileges, the loader ignores LD_PRELOAD.
func GainsPrivileges(file *os.File) bool {
	if status, err := file.Stat(); err == nil && status.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		return true
	}
	size, err := unix.Fgetxattr(int(file.Fd()), "security.capability", nil)
	return err == nil && size > 0
}
