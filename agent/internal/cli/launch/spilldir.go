package launch

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
)

// SpillWarning says why a command with this environment could not spill, or is "" if it could or is not
// meant to. The allocator would find out only once memory is short.
func SpillWarning(environment []string) string {
	settings := map[string]string{}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		settings[name] = value
	}
	if settings["OAKUM_SPILL_DIR"]+settings["OAKUM_MEMORY_TARGET"]+settings["OAKUM_STALE_AFTER"] == "" || strings.EqualFold(settings["OAKUM_MODE"], "observe") {
		return ""
	}
	directory := cmp.Or(settings["OAKUM_SPILL_DIR"], "/var/tmp")
	if cause := report.SpillCause(&abi.Totals{SpillState: spillStateOf(directory)}); cause != "" {
		return fmt.Sprintf("nothing will spill to %q: %s", directory, cause)
	}
	return ""
}

func spillStateOf(directory string) abi.SpillState {
	var system unix.Statfs_t
	err := unix.Statfs(directory+"/.", &system)
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return abi.SpillStateDirectoryMissing
	case err != nil, unix.Access(directory, unix.W_OK|unix.X_OK) != nil:
		return abi.SpillStateDirectoryReadOnly
	case system.Type == unix.TMPFS_MAGIC, system.Type == unix.RAMFS_MAGIC:
		return abi.SpillStateDirectoryInMemory
	case system.Type != unix.EXT4_SUPER_MAGIC && system.Type != unix.XFS_SUPER_MAGIC && system.Type != unix.OVERLAYFS_SUPER_MAGIC:
		return abi.SpillStateFileSystemUnsupported
	}
	return abi.SpillStateReady
}
