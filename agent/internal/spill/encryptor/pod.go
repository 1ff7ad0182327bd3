package encryptor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"oakum.io/oakum/agent/internal/spill/dmcrypt"
	"oakum.io/oakum/agent/internal/spill/handover"
)

// What one pod may have. A device takes about 1 MiB of the kernel's memory, which no pod is charged for.
const (
	maxContainers     = 64
	maxDevices        = 128
	maxDeviceBytes    = 8 << 40
	requestsPerSecond = 4
	requestBurst      = 64
	// Once the node has this many, a pod can have only a few. So no set of pods can shut out the next.
	crowdedNodeDevices = 512
	assuredDevices     = 4
)

// A new pod's containers get their directories one by one, and may be short of memory at once.
const (
	youth          = time.Minute
	youngPodPeriod = 200 * time.Millisecond
	oldPodPeriod   = 2 * time.Second
)

type pod struct {
	node     *Node
	uid      string
	volume   string
	sockets  map[string]*socket // by container
	turn     chan struct{}      // one request at a time, so that the count of devices holds
	requests *rate.Limiter
	servers  sync.WaitGroup
	logging  rate.Sometimes
	// ended is closed with the pod, and not with a socket, which the pod can remove.
	ended chan struct{}
}

func newPod(node *Node, uid, volume string) *pod {
	return &pod{
		node: node, uid: uid, volume: volume, sockets: map[string]*socket{}, turn: make(chan struct{}, 1), ended: make(chan struct{}),
		requests: rate.NewLimiter(requestsPerSecond, requestBurst), logging: rate.Sometimes{Interval: time.Minute},
	}
}

func (p *pod) serve(ctx context.Context) {
	for began := time.Now(); ctx.Err() == nil; {
		p.keepSockets(ctx)
		if time.Since(began) < youth {
			sleep(ctx, youngPodPeriod)
		} else {
			sleep(ctx, oldPodPeriod)
		}
	}
	close(p.ended)
	for _, socket := range p.sockets {
		socket.remove()
	}
	p.servers.Wait()
}

// keepSockets gives each container's directory a socket, again if the pod has removed it.
func (p *pod) keepSockets(ctx context.Context) {
	for container, socket := range p.sockets {
		if !socket.isInPlace() {
			socket.remove()
			delete(p.sockets, container)
		}
	}
	for _, container := range directoriesIn(p.volume, maxContainers) {
		if p.sockets[container] != nil || len(p.sockets) == maxContainers {
			continue
		}
		socket, err := listen(p.node.OpenVolume, p.volume, container)
		if err != nil {
			p.complain("cannot make a socket", err)
			continue
		}
		p.sockets[container] = socket
		// Or a pod could pile up waiting requests by removing one socket after another.
		socketContext, dropRequest := context.WithCancel(ctx)
		socket.dropRequest = dropRequest
		p.servers.Go(func() { p.accept(socketContext, socket.listener) })
	}
}

// Requests beyond the pod's rate wait in the kernel's queue, where they cost us nothing.
func (p *pod) accept(ctx context.Context, listener *net.UnixListener) {
	for {
		connection, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			p.complain("cannot accept a request", err)
			sleep(ctx, time.Second)
			continue
		}
		if p.requests.Wait(ctx) == nil {
			p.answer(ctx, connection)
		}
		_ = connection.Close()
	}
}

func (p *pod) answer(ctx context.Context, connection *net.UnixConn) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return
	}
	device, err := p.encrypt(connection)
	handover.Answer(connection, err, device)
	if err != nil {
		p.complain("refused a request", err)
		return
	}
	_ = unix.Close(device)
}

func (p *pod) encrypt(connection *net.UnixConn) (int, error) {
	request, err := handover.Receive(connection, 1)
	if err != nil {
		return -1, err
	}
	defer request.Close()
	if err := checkBacking(request); err != nil {
		return -1, err
	}
	counts, err := p.node.Devices.Count()
	if err != nil {
		return -1, err
	}
	if !mayHaveAnother(counts, p.uid) {
		return -1, fmt.Errorf("the pod has %d devices: %w", counts[p.uid], unix.EDQUOT)
	}
	file, bytes := request.Files[0], request.Bytes
	device, name, err := p.node.Devices.Encrypt(file, bytes, p.uid, request.User)
	if err == nil {
		request.Files = nil // the guard closes it
		p.servers.Go(func() { p.guardDisk(file, name, bytes) })
	}
	return device, err
}

func checkBacking(request *handover.Request) error {
	if request.Owner != request.User {
		return fmt.Errorf("the file belongs to user %d, not to the sender: %w", request.Owner, unix.EPERM)
	}
	var system unix.Statfs_t
	if err := unix.Fstatfs(request.Files[0], &system); err != nil {
		return err
	}
	if !isOnDisk(system.Type) {
		return fmt.Errorf("the file is on a file system of type %#x: %w", system.Type, unix.EOPNOTSUPP)
	}
	if request.Bytes <= 0 || request.Bytes > maxDeviceBytes || request.Bytes%dmcrypt.BlockBytes != 0 {
		return fmt.Errorf("a device cannot have %d bytes: %w", request.Bytes, unix.ERANGE)
	}
	// Not by its blocks, one of which may hold a security label.
	if _, err := unix.Seek(request.Files[0], 0, unix.SEEK_DATA); !errors.Is(err, unix.ENXIO) {
		return fmt.Errorf("the file is not empty: %w", unix.ENOTEMPTY)
	}
	return nil
}

// A file system that a pod could serve itself, as with FUSE, could make the kernel wait for ever.
// overlayfs hides what is under it, and a pod with a user namespace can mount one of its own.
func isOnDisk(fileSystem int64) bool {
	return fileSystem == unix.EXT4_SUPER_MAGIC || fileSystem == unix.XFS_SUPER_MAGIC
}

func mayHaveAnother(counts map[string]int, uid string) bool {
	total := 0
	for _, count := range counts {
		total += count
	}
	return counts[uid] < assuredDevices || counts[uid] < maxDevices && total < crowdedNodeDevices
}

func (p *pod) complain(message string, err error) {
	p.logging.Do(func() { p.node.Log.Warn(message, "pod_uid", p.uid, "error", err) })
}
