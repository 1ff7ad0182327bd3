package wiper

import (
	"bytes"
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/spill/handover"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyANamelessFileIsOverwrittenAndOnlyOnceItsTokenIsUnmapped(t *testing.T) {
	address := &net.UnixAddr{Name: "@oakum-test-" + rand.Text()}
	listener, err := net.ListenUnix(handover.Network, address)
	must(t, err)
	defer listener.Close()
	secret := bytes.Repeat([]byte("secret"), stepBytes/2)
	offsets := []int64{0, 1 << 36}
	handOver := func(name string) (file *os.File, mapping []byte) {
		file, err := os.Create(name)
		must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		for _, offset := range offsets {
			_, err = file.WriteAt(secret, offset)
			must(t, err)
		}
		token, err := unix.MemfdCreate("token", unix.MFD_CLOEXEC)
		must(t, err)
		defer unix.Close(token)
		mapping, err = unix.Mmap(token, 0, 1, unix.PROT_NONE, unix.MAP_SHARED)
		must(t, err)
		connection, err := net.DialUnix(handover.Network, nil, address)
		must(t, err)
		defer connection.Close()
		_, _, err = connection.WriteMsgUnix([]byte{abi.HandoverVersion}, unix.UnixRights(int(file.Fd()), token), nil)
		must(t, err)
		return file, mapping
	}
	requireContents := func(file *os.File, want []byte) {
		t.Helper()
		for _, offset := range offsets {
			got := make([]byte, len(want))
			if _, err := file.ReadAt(got, offset); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("at %d the file has %.12q, want %.12q: %v", offset, got, want, err)
			}
		}
	}
	named, namedToken := handOver(filepath.Join(t.TempDir(), "named"))
	must(t, unix.Munmap(namedToken))
	spill, token := handOver(filepath.Join(t.TempDir(), "spill"))
	must(t, os.Remove(spill.Name()))

	// The senders have gone before it starts, as after a quick SIGKILL.
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		Serve(listener, func() {})
	}()
	time.Sleep(5 * lastCall)
	requireContents(spill, secret)
	must(t, unix.Munmap(token))
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Fatal("the wiper has not ended")
	}
	requireContents(spill, make([]byte, len(secret)))
	requireContents(named, secret)
}
