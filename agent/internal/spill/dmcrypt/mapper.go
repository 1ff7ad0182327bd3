package dmcrypt

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	sectorBytes = 512
	// LVM leaves devices with this prefix alone. What a pod writes must not be taken for a volume.
	privateUUIDPrefix = "CRYPT-TEMP-"
	// For udev, from libdevmapper.h: DISABLE_SUBSYSTEM_RULES, DISABLE_DISK_RULES and DISABLE_OTHER_RULES,
	// so that it does not probe the device either, and PRIMARY_SOURCE, so that it heeds them.
	udevCookie = (0x2 | 0x4 | 0x8 | 0x40) << 16
)

// A mapper is the device mapper's control device. See linux/dm-ioctl.h.
type mapper int

// A message is a header, and room for what follows it in either direction.
type message []byte

func newMessage(name string, payloadBytes int) message {
	m := make(message, unix.SizeofDmIoctl+payloadBytes)
	*m.header() = unix.DmIoctl{Version: [3]uint32{unix.DM_VERSION_MAJOR}, Data_size: uint32(len(m)), Data_start: unix.SizeofDmIoctl}
	copy(m.header().Name[:unix.DM_NAME_LEN-1], name)
	return m
}

func (m message) header() *unix.DmIoctl { return (*unix.DmIoctl)(unsafe.Pointer(&m[0])) }

func (control mapper) send(command uintptr, m message) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(control), command, uintptr(unsafe.Pointer(&m[0]))); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

// create returns the new device's number.
func (control mapper) create(name string) (uint64, error) {
	m := newMessage(name, 0)
	copy(m.header().Uuid[:unix.DM_UUID_LEN-1], privateUUIDPrefix+name)
	err := control.send(unix.DM_DEV_CREATE, m)
	return m.header().Dev, err
}

// start gives a device its one target. Neither we nor the kernel keep a copy of the parameters.
func (control mapper) start(name, target string, deviceBytes int64, parameters []byte) error {
	load := newMessage(name, unix.SizeofDmTargetSpec+len(parameters)+1)
	defer clear(load)
	load.header().Target_count, load.header().Flags = 1, unix.DM_SECURE_DATA_FLAG
	spec := (*unix.DmTargetSpec)(unsafe.Pointer(&load[unix.SizeofDmIoctl]))
	spec.Length = uint64(deviceBytes / sectorBytes)
	copy(spec.Target_type[:], target)
	copy(load[unix.SizeofDmIoctl+unix.SizeofDmTargetSpec:], parameters)
	if err := control.send(unix.DM_TABLE_LOAD, load); err != nil {
		return err
	}
	resume := newMessage(name, 0)
	resume.header().Event_nr = udevCookie
	return control.send(unix.DM_DEV_SUSPEND, resume)
}

func (control mapper) removeWhenUnused(name string) error {
	m := newMessage(name, 0)
	m.header().Flags = unix.DM_DEFERRED_REMOVE
	return control.send(unix.DM_DEV_REMOVE, m)
}

// list returns the names of all the node's mapped devices.
func (control mapper) list() ([]string, error) {
	for room := 16 << 10; ; room *= 4 {
		m := newMessage("", room)
		if err := control.send(unix.DM_LIST_DEVICES, m); err != nil {
			return nil, err
		}
		if m.header().Flags&unix.DM_BUFFER_FULL_FLAG == 0 {
			return namesIn(m[m.header().Data_start:]), nil
		}
	}
}

// namesIn reads a chain of struct dm_name_list: a device number, the distance to the next, and a name.
func namesIn(list []byte) (names []string) {
	for binary.NativeEndian.Uint64(list) != 0 {
		name, _, _ := bytes.Cut(list[12:], []byte{0})
		names = append(names, string(name))
		next := binary.NativeEndian.Uint32(list[8:])
		if next == 0 {
			break
		}
		list = list[next:]
	}
	return names
}
