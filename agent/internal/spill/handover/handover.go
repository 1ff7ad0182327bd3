// Package handover is the receiving end of the socket over which the allocator hands over its spill
// file (allocator/abi/segment.h). It trusts nothing that is sent.
//
// Imports: abi.
package handover

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
)

// Network is the socket's kind, for package net.
const Network = "unixpacket"

// The allocator sends its request as soon as it has connected.
const patience = 2 * time.Second

// A Request holds bare descriptors: an os.File would make system calls on one before it is checked.
type Request struct {
	// User is the sender's effective user, by the kernel's word.
	User uint32
	// Files are open until Close. The first is the spill file.
	Files []int
	// Bytes and Owner are the spill file's, from when it was checked.
	Bytes int64
	Owner uint32
}

// Receive reads a request that holds that many descriptors. The first must be a nameless regular
// file, open for reading and writing.
func Receive(connection *net.UnixConn, files int) (*Request, error) {
	request := &Request{}
	if err := request.read(connection, files); err != nil {
		request.Close()
		return nil, err
	}
	return request, nil
}

func (r *Request) read(connection *net.UnixConn, files int) error {
	if err := connection.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	// The kernel closes the descriptors for which there is no room.
	data, control := make([]byte, 2), make([]byte, unix.CmsgSpace(4*files))
	count, controlBytes, flags, _, readErr := connection.ReadMsgUnix(data, control)
	messages, _ := unix.ParseSocketControlMessage(control[:max(controlBytes, 0)])
	for _, message := range messages {
		received, _ := unix.ParseUnixRights(&message)
		r.Files = append(r.Files, received...)
	}
	switch {
	case readErr != nil:
		return readErr
	case count != 1 || data[0] != abi.HandoverVersion:
		return fmt.Errorf("the request is not of version %d: %w", abi.HandoverVersion, unix.EPROTO)
	case len(r.Files) != files || flags&unix.MSG_CTRUNC != 0:
		return fmt.Errorf("the request must hold %d descriptors: %w", files, unix.EPROTO)
	}
	return errors.Join(r.identifySender(connection), r.checkFile())
}

func (r *Request) identifySender(connection *net.UnixConn) error {
	raw, err := connection.SyscallConn()
	if err != nil {
		return err
	}
	var sender *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { sender, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = errors.Join(controlErr, err); err == nil {
		r.User = sender.Uid
	}
	return err
}

func (r *Request) checkFile() error {
	var status unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(r.Files[0]), unix.F_GETFL, 0)
	if err = errors.Join(err, unix.Fstat(r.Files[0], &status)); err != nil {
		return err
	}
	r.Bytes, r.Owner = status.Size, status.Uid
	switch {
	case status.Mode&unix.S_IFMT != unix.S_IFREG || status.Nlink != 0:
		return fmt.Errorf("the file is not a nameless regular file: %w", unix.EINVAL)
	case flags&(unix.O_ACCMODE|unix.O_APPEND|unix.O_PATH) != unix.O_RDWR:
		return fmt.Errorf("the file is not open for reading and writing anywhere: %w", unix.EBADF)
	}
	return nil
}

// Close closes the request's descriptors.
func (r *Request) Close() {
	for _, file := range r.Files {
		_ = unix.Close(file)
	}
	r.Files = nil
}

// Answer sends the errno behind refusal, or else 0 and the given descriptors.
func Answer(connection *net.UnixConn, refusal error, files ...int) {
	var code syscall.Errno
	var control []byte
	if refusal != nil && !errors.As(refusal, &code) {
		code = unix.EIO
	}
	if refusal == nil && len(files) != 0 {
		control = unix.UnixRights(files...)
	}
	// A sender that has gone needs no answer, and the kernel then closes what was sent.
	_ = connection.SetDeadline(time.Now().Add(patience))
	_, _, _ = connection.WriteMsgUnix([]byte{byte(code)}, control, nil)
}
