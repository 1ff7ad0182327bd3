//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// agentPID is for scripts. pidof would also list the agent's children, and the allocator's tracers.
const agentPID = `$(grep -las '^/usr/bin/oakum.agent' /proc/[0-9]*/cmdline | cut -d / -f 3)`

func inGuest() bool { return os.Getenv("OAKUM_E2E_GUEST") != "" }

func skipUnlessLongInGuest(t *testing.T) {
	t.Helper()
	if testing.Short() || !inGuest() {
		t.Skip("this looks at the node itself, so it runs only in the guest, and not in the short form")
	}
}

func numberOnNode(t *testing.T, script string) int {
	t.Helper()
	number, err := strconv.Atoi(onNode(t, script))
	must(t, err)
	return number
}

func nodeDisk(t *testing.T) (totalBytes, freeBytes int) {
	t.Helper()
	_, err := fmt.Sscan(onNode(t, `sync; eval "$(stat -f -c 'echo $((%b * %S)) $((%a * %S))' /)"`), &totalBytes, &freeBytes)
	must(t, err)
	return totalBytes, freeBytes
}

// Each mapped device holds its key, and each loop device its file.
func nodeDevices(t *testing.T) int {
	t.Helper()
	return numberOnNode(t, `shopt -s nullglob; set -- /sys/block/dm-* /sys/block/loop*/loop; echo $#`)
}

// markersOnNodeDisk searches the raw image of the node's disk, free blocks included.
func markersOnNodeDisk(t *testing.T, marker string) (count int) {
	t.Helper()
	onNode(t, "sync")
	image, err := os.Open(filepath.Join(os.Getenv("OAKUM_E2E_GUEST"), "root.disk"))
	must(t, err)
	defer image.Close()
	const step = 4 * mebibyte
	buffer := make([]byte, step+len(marker)-1)
	for offset := int64(0); ; offset += step {
		if offset, err = image.Seek(offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return count
		}
		must(t, err)
		read, _ := image.ReadAt(buffer, offset) // it is short at the end
		count += bytes.Count(buffer[:read], []byte(marker))
	}
}
