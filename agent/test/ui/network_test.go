package ui

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// No flag stops Chromium from probing for a route to the internet. So the tests run again in a network
// namespace of their own, which has only loopback.
const insideVariable = "OAKUM_TEST_OWN_NETWORK"

func TestMain(m *testing.M) {
	var err error
	if os.Getenv(insideVariable) == "" {
		err = runInOwnNetwork()
	} else if err = raiseLoopback(); err == nil {
		m.Run()
		stopChromium()
	}
	if failed := new(exec.ExitError); errors.As(err, &failed) {
		os.Exit(1)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "the web view's tests need a network namespace, so root or user namespaces:", err)
		os.Exit(1)
	}
}

func runInOwnNetwork() error {
	command := exec.Command("/proc/self/exe", os.Args[1:]...)
	command.Env = append(os.Environ(), insideVariable+"=1")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	command.SysProcAttr = attributes
	runtime.LockOSThread() // Pdeathsig follows the thread.
	return command.Run()
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// checkOwnNetwork comes before Chromium starts.
func checkOwnNetwork() error {
	interfaces, err := net.Interfaces()
	for _, device := range interfaces {
		if device.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			return fmt.Errorf("the browser could reach the network through %s", device.Name)
		}
	}
	return err
}
