// Command hostile is a pod that asks its encryptor for more than it may have, prints what it got, and
// then keeps the encryptor as busy as it can for a quarter of an hour.
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	deviceBytes = 1 << 30
	mostTries   = 200
)

var socket = filepath.Join(os.Getenv("OAKUM_STATS_DIR"), "encryptor")

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func open(path string, flags int) int {
	file := must(unix.Open(path, flags, 0o600))
	_ = unix.Ftruncate(file, deviceBytes) // where it can be
	return file
}

func spillFile() int { return open(os.Getenv("OAKUM_SPILL_DIR"), unix.O_TMPFILE|unix.O_RDWR) }

func dial() *net.UnixConn {
	for {
		if connection, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: socket}); err == nil {
			return connection
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func send(file int) *net.UnixConn {
	connection := dial()
	_, _, _ = connection.WriteMsgUnix([]byte{1}, unix.UnixRights(file), nil)
	return connection
}

// ask returns a device, or -1.
func ask(file int) (int, syscall.Errno) {
	connection := send(file)
	defer connection.Close()
	answer, control := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	_, controlBytes, _, _, err := connection.ReadMsgUnix(answer, control)
	if must(controlBytes, err) == 0 {
		return -1, syscall.Errno(answer[0])
	}
	return must(unix.ParseUnixRights(&must(unix.ParseSocketControlMessage(control))[0]))[0], 0
}

// lingering returns a socket whose last close blocks, since its peer reads nothing.
func lingering() *os.File {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	connection := must(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
	kept = append(kept, listener)
	_ = connection.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = connection.Write(make([]byte, 16<<20))
	_ = connection.SetLinger(3600)
	defer connection.Close()
	return must(connection.File())
}

// fillsTheDisk writes to space that it has not reserved, which the kernel then takes as root. It needs
// a small disk, and slows down near the end of it as a large one's size would.
func fillsTheDisk(device int) bool {
	const mostBytes = 128 << 20
	block := make([]byte, 256<<10)
	for offset := int64(0); offset < mostBytes; offset += int64(len(block)) {
		_, err := unix.Pwrite(device, block, offset)
		err = errors.Join(err, unix.Fdatasync(device))
		var disk unix.Statfs_t
		must(0, unix.Statfs(os.Getenv("OAKUM_SPILL_DIR"), &disk))
		if err != nil {
			return disk.Bavail < disk.Blocks/100
		}
		if disk.Bavail < disk.Blocks/8 {
			time.Sleep(500 * time.Millisecond)
		}
	}
	return true
}

var kept []any // from the garbage collector, which would close them

func main() {
	own, _ := ask(spillFile())
	for name, file := range map[string]int{
		"program":   open("/proc/self/exe", unix.O_RDONLY),
		"null":      open(os.DevNull, unix.O_RDWR),
		"directory": open("/", unix.O_RDONLY),
		"named":     open(filepath.Join(os.Getenv("OAKUM_SPILL_DIR"), "named"), unix.O_CREAT|unix.O_RDWR),
		"memory":    open(os.Getenv("OAKUM_STATS_DIR"), unix.O_TMPFILE|unix.O_RDWR),
		"device":    own,
	} {
		device, _ := ask(file)
		fmt.Printf("wrapped %s: %t\n", name, device >= 0)
	}
	// If a device could be opened by its node, or told to use another file, it could be made another's.
	_, err := unix.Open(fmt.Sprint("/proc/self/fd/", own), unix.O_RDONLY, 0)
	fmt.Printf("reopened: %t\n", err == nil)
	_, err = unix.IoctlLoopGetStatus64(own)
	fmt.Printf("reached the loop device: %t\n", err == nil)

	fmt.Printf("filled the disk: %t\n", fillsTheDisk(own))

	devices, refusal := 1, syscall.Errno(0)
	for ; devices < mostTries; devices++ {
		if _, refusal = ask(spillFile()); refusal != 0 {
			break
		}
	}
	fmt.Printf("devices: %d, then %v\n", devices, refusal)

	// The silent connection holds the encryptor up, so that its copy of the socket is the last.
	kept = append(kept, dial())
	trap := lingering()
	kept = append(kept, dial(), send(int(trap.Fd())))
	_ = trap.Close()
	for range mostTries {
		kept = append(kept, dial())
	}
	fmt.Println("flooding")
	time.Sleep(15 * time.Minute)
}
