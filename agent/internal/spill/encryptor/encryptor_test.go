package encryptor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/spill/handover"
	"oakum.io/oakum/injector/contract"
)

// countedDevices stands in for the kernel, which only the end-to-end tests may ask for devices.
// Its device is the file itself.
type countedDevices struct {
	mutex  sync.Mutex
	counts map[string]int

	gone, cutOff, outOfRoom atomic.Bool
}

func (d *countedDevices) Exists(string) bool { return !d.gone.Load() }

func (d *countedDevices) CutOff(string, int64) error {
	d.cutOff.Store(true)
	return nil
}

func (d *countedDevices) Encrypt(file int, _ int64, tenant string, _ uint32) (int, string, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.counts[tenant]++
	device, err := unix.Dup(file)
	return device, tenant, err
}

func (d *countedDevices) Count() (map[string]int, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return maps.Clone(d.counts), nil
}

type testNode struct {
	t       *testing.T
	pods    string
	devices *countedDevices
	stop    func()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startNode(t *testing.T) *testNode {
	defer unix.Umask(unix.Umask(0))
	pods, err := os.MkdirTemp("/var/tmp", "oakum-pods")
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	n := &testNode{t: t, pods: pods, devices: &countedDevices{counts: map[string]int{}}}
	n.stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-ended)
	})
	node := Node{PodsDirectory: pods, Devices: n.devices, Log: slog.New(slog.DiscardHandler), OpenVolume: func(path string) (int, error) {
		return unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	}}
	node.IsOutOfRoom = func(int) bool { return n.devices.outOfRoom.Load() }
	go func() { ended <- node.Serve(ctx) }()
	t.Cleanup(func() {
		n.stop()
		must(t, os.RemoveAll(pods))
	})
	return n
}

func uidOf(pod int) string { return fmt.Sprintf("%032x", pod) }

func (n *testNode) volume(pod int) string {
	return filepath.Join(n.pods, uidOf(pod), "volumes", "kubernetes.io~empty-dir", contract.VolumeStats)
}

// addPod returns a short path to its container's socket, once that is there.
func (n *testNode) addPod(pod int) string {
	directory := filepath.Join(n.volume(pod), "app")
	must(n.t, os.MkdirAll(directory, 0o777))
	link := filepath.Join(n.pods, fmt.Sprint("link", pod))
	must(n.t, os.Symlink(directory, link))
	socket := filepath.Join(link, abi.EncryptorSocketName)
	n.awaitSocket(socket)
	return socket
}

func (n *testNode) awaitSocket(path string) {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == os.ModeSocket {
			return
		}
	}
	n.t.Fatalf("%s is not a socket", path)
}

func (n *testNode) open(path string, flags int) int {
	n.t.Helper()
	file, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o600)
	must(n.t, err)
	n.t.Cleanup(func() { _ = unix.Close(file) })
	return file
}

func (n *testNode) sized(file int, bytes int64) int {
	must(n.t, unix.Ftruncate(file, bytes))
	return file
}

func (n *testNode) spillFile() int { return n.sized(n.open(n.pods, unix.O_TMPFILE|unix.O_RDWR), 1<<30) }

func (n *testNode) dial(socket string) *net.UnixConn {
	n.t.Helper()
	connection, err := net.DialUnix(handover.Network, nil, &net.UnixAddr{Name: socket})
	must(n.t, err)
	n.t.Cleanup(func() { _ = connection.Close() })
	return connection
}

// ask returns the answer's errno, and the inode of the device that came with it, or 0.
func (n *testNode) ask(socket string, message []byte, files ...int) (syscall.Errno, uint64) {
	n.t.Helper()
	connection := n.dial(socket)
	defer connection.Close()
	must(n.t, connection.SetDeadline(time.Now().Add(time.Minute)))
	_, _, err := connection.WriteMsgUnix(message, unix.UnixRights(files...), nil)
	must(n.t, err)
	answer, control := make([]byte, 1), make([]byte, 64)
	_, controlBytes, _, _, err := connection.ReadMsgUnix(answer, control)
	must(n.t, err)
	if controlBytes == 0 {
		return syscall.Errno(answer[0]), 0
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
	must(n.t, err)
	devices, err := unix.ParseUnixRights(&messages[0])
	must(n.t, err)
	defer unix.Close(devices[0])
	return syscall.Errno(answer[0]), n.inode(devices[0])
}

func (n *testNode) inode(file int) uint64 {
	var status unix.Stat_t
	must(n.t, unix.Fstat(file, &status))
	return status.Ino
}

var version = []byte{abi.HandoverVersion}

func (n *testNode) requireServed(socket string) {
	n.t.Helper()
	file := n.spillFile()
	if errno, device := n.ask(socket, version, file); errno != 0 || device != n.inode(file) {
		n.t.Fatalf("got errno %d and a device over inode %d, want one over %d", errno, device, n.inode(file))
	}
}

func TestOnlyTheSendersOwnEmptyNamelessFileIsWrapped(t *testing.T) {
	n := startNode(t)
	socket := n.addPod(1)
	reopened := func(flags int) int { return n.open(fmt.Sprint("/proc/self/fd/", n.spillFile()), flags) }
	written := n.spillFile()
	_, err := unix.Pwrite(written, []byte("LABELONE"), 512)
	must(t, err)
	memory, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	must(t, err)
	defer unix.Close(memory)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	defer writer.Close()
	type refusal struct {
		files []int
		want  syscall.Errno
	}
	cases := map[string]refusal{
		"no file":           {nil, unix.EPROTO},
		"two files":         {[]int{n.spillFile(), n.spillFile()}, unix.EPROTO},
		"a named file":      {[]int{n.sized(n.open(filepath.Join(n.pods, "named"), unix.O_CREAT|unix.O_RDWR), 4096)}, unix.EINVAL},
		"a directory":       {[]int{n.open(n.pods, unix.O_RDONLY)}, unix.EINVAL},
		"a device":          {[]int{n.open(os.DevNull, unix.O_RDWR)}, unix.EINVAL},
		"a pipe":            {[]int{int(reader.Fd())}, unix.EINVAL},
		"a read-only file":  {[]int{reopened(unix.O_RDONLY)}, unix.EBADF},
		"a write-only file": {[]int{reopened(unix.O_WRONLY)}, unix.EBADF},
		"a log":             {[]int{reopened(unix.O_RDWR | unix.O_APPEND)}, unix.EBADF},
		"a path":            {[]int{reopened(unix.O_PATH)}, unix.EBADF},
		"memory":            {[]int{n.sized(memory, 4096)}, unix.EOPNOTSUPP},
		"a file with data":  {[]int{written}, unix.ENOTEMPTY},
		"no size":           {[]int{n.sized(n.spillFile(), 0)}, unix.ERANGE},
		"an odd size":       {[]int{n.sized(n.spillFile(), 4097)}, unix.ERANGE},
		"a huge size":       {[]int{n.sized(n.spillFile(), maxDeviceBytes+4096)}, unix.ERANGE},
	}
	if others := n.spillFile(); unix.Fchown(others, os.Geteuid()+1, -1) == nil {
		cases["another user's file"] = refusal{[]int{others}, unix.EPERM}
	}
	for name, test := range cases {
		if errno, device := n.ask(socket, version, test.files...); errno != test.want || device != 0 {
			t.Errorf("%s: got %q and device %d, want %q", name, errno, device, test.want)
		}
	}
	if counts, _ := n.devices.Count(); len(counts) != 0 {
		t.Errorf("devices were made: %v", counts)
	}
	n.requireServed(socket)
}

func TestRandomRequestsAreRefusedAndTheirDescriptorsClosed(t *testing.T) {
	n := startNode(t)
	socket := n.addPod(1)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	random := rand.New(rand.NewPCG(14, 1))
	for range requestBurst - 1 {
		message, files := make([]byte, 1+random.IntN(3)*random.IntN(2000)), make([]int, random.IntN(4)*random.IntN(80))
		for i := range message {
			message[i] = byte(random.IntN(3))
		}
		for i := range files {
			files[i] = int(writer.Fd())
		}
		if errno, device := n.ask(socket, message, files...); errno == 0 || device != 0 {
			t.Fatalf("%d bytes and %d pipes got errno %d and device %d", len(message), len(files), errno, device)
		}
	}
	must(t, writer.Close())
	must(t, reader.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := reader.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("a descriptor of the pipe is still open: %v", err)
	}
	n.requireServed(socket)
}

func TestAPodThatSaysNothingDelaysNoOther(t *testing.T) {
	n := startNode(t)
	hostile, honest := n.addPod(1), n.addPod(2)
	// Served in turn, these would take over three minutes.
	for range 100 {
		n.dial(hostile)
	}
	n.requireServed(honest)
}

func TestRequestsGoWithTheSocketThatAPodRemoves(t *testing.T) {
	n := startNode(t)
	socket := n.addPod(1)
	// Each says nothing, so kept in turn they would take twenty seconds, and a pod could add more without end.
	var last *net.UnixConn
	for range 10 {
		last = n.dial(socket)
		must(t, os.Remove(socket))
		n.awaitSocket(socket)
	}
	must(t, last.SetDeadline(time.Now().Add(8*time.Second)))
	if _, err := last.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the last request is still held")
	}
	n.requireServed(socket)
}

func TestAPodsRequestsAreSlowedToItsRate(t *testing.T) {
	n := startNode(t)
	socket, began := n.addPod(1), time.Now()
	for range requestBurst + 2*requestsPerSecond {
		_, _ = n.ask(socket, version)
	}
	if took := time.Since(began); took < time.Second {
		t.Errorf("all were answered within %v", took)
	}
}

func TestDevicesAreBoundedAndSomeAreAssured(t *testing.T) {
	n := startNode(t)
	socket := n.addPod(1)
	for _, test := range []struct {
		own, others int
		want        syscall.Errno
	}{
		{maxDevices - 1, 0, 0}, {maxDevices, 0, unix.EDQUOT},
		{assuredDevices - 1, 10 * crowdedNodeDevices, 0}, {assuredDevices, crowdedNodeDevices, unix.EDQUOT},
	} {
		n.devices.mutex.Lock()
		n.devices.counts = map[string]int{uidOf(1): test.own, uidOf(2): test.others}
		n.devices.mutex.Unlock()
		if errno, _ := n.ask(socket, version, n.spillFile()); errno != test.want {
			t.Errorf("%+v: got errno %d", test, errno)
		}
	}
}

func TestNoLinkLeadsOutOfThePodsVolume(t *testing.T) {
	n := startNode(t)
	outside := filepath.Join(n.pods, "outside")
	must(t, os.Mkdir(outside, 0o777))
	victim := filepath.Join(outside, abi.EncryptorSocketName)
	must(t, os.WriteFile(victim, []byte("kept"), 0o600))
	must(t, os.MkdirAll(n.volume(1), 0o777))
	must(t, os.Symlink(outside, filepath.Join(n.volume(1), "escape")))
	socket := n.addPod(1)

	must(t, os.Symlink(victim, socket+".trap"))
	must(t, os.Rename(socket+".trap", socket))
	n.awaitSocket(socket)
	n.requireServed(socket)
	if kept, err := os.ReadFile(victim); string(kept) != "kept" {
		t.Errorf("the file outside holds %q: %v", kept, err)
	}
}

func TestAPodsSocketsAreBoundedAndGoWithTheEncryptor(t *testing.T) {
	n := startNode(t)
	n.addPod(1)
	for container := range 4 * maxContainers {
		must(t, os.Mkdir(filepath.Join(n.volume(1), fmt.Sprint(container)), 0o777))
	}
	time.Sleep(5 * youngPodPeriod)
	pattern := filepath.Join(n.volume(1), "*", abi.EncryptorSocketName)
	if sockets, _ := filepath.Glob(pattern); len(sockets) > maxContainers {
		t.Errorf("the pod has %d sockets", len(sockets))
	}
	n.stop()
	if sockets, _ := filepath.Glob(pattern); len(sockets) != 0 {
		t.Errorf("left behind: %s", strings.Join(sockets, " "))
	}
}
