// Package dmcrypt lays a loop device and a dm-crypt device with a random key over a file. Both, and
// the key, go when the last descriptor or mapping of the upper one does. It needs CAP_SYS_ADMIN,
// CAP_MKNOD and CAP_CHOWN.
//
// Imports: none.
package dmcrypt

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// BlockBytes is the unit of encryption, of which a device's size must be a multiple.
const BlockBytes = 4096

const (
	namePrefix = "oakum-" // by which the allocator tells a node from a driver's
	keyBytes   = 64       // AES-256, twice for XTS

	miscMajor, mapperMinor, loopControlMinor = 10, 236, 237
	loopMajor                                = 7
)

// Kernel makes devices. Its methods may be called at once, and none waits for another.
type Kernel struct {
	nodes       string
	mapper      mapper
	loopControl int
}

// Open takes a directory that allows device nodes and that nobody else can reach.
func Open(nodeDirectory string) (*Kernel, error) {
	kernel := &Kernel{nodes: nodeDirectory}
	// Opening these loads the modules.
	control, err := kernel.openNode(unix.S_IFCHR, unix.Mkdev(miscMajor, mapperMinor))
	if err != nil {
		return nil, fmt.Errorf("the device mapper (dm_mod) is not available: %w", err)
	}
	kernel.mapper = mapper(control)
	if kernel.loopControl, err = kernel.openNode(unix.S_IFCHR, unix.Mkdev(miscMajor, loopControlMinor)); err != nil {
		_ = unix.Close(control)
		return nil, fmt.Errorf("loop devices are not available: %w", err)
	}
	return kernel, nil
}

// openNode opens a device through a node of its own, which has no name afterwards.
func (k *Kernel) openNode(kind uint32, device uint64) (int, error) {
	path := filepath.Join(k.nodes, namePrefix+rand.Text())
	if err := unix.Mknod(path, kind|0o600, int(device)); err != nil {
		return -1, err
	}
	defer func() { _ = unix.Unlink(path) }()
	return unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NOATIME, 0)
}

// Encrypt returns a descriptor of a new device over the first bytes of file, and its name. It counts
// towards tenant, which must be fit for such a name. Its node belongs to user, as mincore demands.
func (k *Kernel) Encrypt(file int, bytes int64, tenant string, user uint32) (int, string, error) {
	loop, loopNumber, err := k.attachLoop(file, bytes)
	if err != nil {
		return -1, "", fmt.Errorf("making a loop device: %w", err)
	}
	defer unix.Close(loop)

	name := namePrefix + tenant + "." + rand.Text()
	number, err := k.mapper.create(name)
	if err != nil {
		return -1, "", fmt.Errorf("making a mapped device: %w", err)
	}
	device, err := k.activate(name, number, loopNumber, bytes)
	// At once if it is not open, and otherwise at its last close.
	if err = errors.Join(err, k.mapper.removeWhenUnused(name)); err == nil {
		err = unix.Fchown(device, int(user), -1)
	}
	if err != nil && device >= 0 {
		_ = unix.Close(device)
	}
	return device, name, err
}

// Exists reports whether anyone still has the device.
func (k *Kernel) Exists(name string) bool {
	return !errors.Is(k.mapper.send(unix.DM_DEV_STATUS, newMessage(name, 0)), unix.ENXIO)
}

// CutOff makes all further reads and writes of a device fail, and lets go of its key and its file.
func (k *Kernel) CutOff(name string, bytes int64) error {
	return k.mapper.start(name, "error", bytes, nil)
}

func (k *Kernel) activate(name string, number, loopNumber uint64, bytes int64) (int, error) {
	// Built in place, so that no copy of the key outlives this call.
	key, table := make([]byte, keyBytes), make([]byte, 0, 512)
	defer clear(key)
	defer clear(table[:cap(table)])
	_, _ = rand.Read(key) // it never fails
	table = hex.AppendEncode(append(table, "aes-xts-plain64 "...), key)
	table = fmt.Appendf(table, " 0 %d:%d 0 1 sector_size:%d", unix.Major(loopNumber), unix.Minor(loopNumber), BlockBytes)
	if err := k.mapper.start(name, "crypt", bytes, table); err != nil {
		return -1, fmt.Errorf("starting dm-crypt with aes-xts-plain64: %w", err)
	}
	return k.openNode(unix.S_IFBLK, number)
}

// Count returns how many of our devices each tenant has. The kernel is asked, so no restart forgets one.
func (k *Kernel) Count() (map[string]int, error) {
	names, err := k.ourNames()
	counts := map[string]int{}
	for _, name := range names {
		tenant, _, _ := strings.Cut(strings.TrimPrefix(name, namePrefix), ".")
		counts[tenant]++
	}
	return counts, err
}

// RemoveAbandoned removes the devices that a process left half made when it was killed. Those in use stay.
func (k *Kernel) RemoveAbandoned() error {
	names, err := k.ourNames()
	for _, name := range names {
		if removal := k.mapper.removeWhenUnused(name); !errors.Is(removal, unix.ENXIO) {
			err = errors.Join(err, removal)
		}
	}
	return err
}

func (k *Kernel) ourNames() (ours []string, err error) {
	names, err := k.mapper.list()
	for _, name := range names {
		if strings.HasPrefix(name, namePrefix) && strings.Contains(name, ".") {
			ours = append(ours, name)
		}
	}
	return ours, err
}

// Try makes one device, to learn whether this kernel can.
func (k *Kernel) Try() error {
	file, err := unix.MemfdCreate("oakum-trial", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	if err := unix.Ftruncate(file, BlockBytes); err != nil {
		return err
	}
	device, _, err := k.Encrypt(file, BlockBytes, "trial", 0)
	if err != nil {
		return err
	}
	return unix.Close(device)
}
