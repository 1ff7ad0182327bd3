// Package encryptor gives the pods of a node encrypted devices for their spill files. It runs with
// privileges, and takes all that a pod controls for hostile. Each pod is served by goroutines of its
// own, which share no lock with another's, so whatever a pod can block delays that pod alone.
//
// Imports: abi, injector/contract, spill/dmcrypt, spill/handover.
package encryptor

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"oakum.io/oakum/injector/contract"
)

const findPodsEvery = 500 * time.Millisecond

// The kubelet names a pod's directory by its UID, or by a hash for a static pod.
var podName = regexp.MustCompile(`^[0-9a-f-]{32,36}$`)

// Devices is what the kernel does for us. See package dmcrypt.
type Devices interface {
	Encrypt(file int, bytes int64, tenant string, user uint32) (device int, name string, err error)
	Exists(name string) bool
	CutOff(name string, bytes int64) error
	Count() (map[string]int, error)
}

// Node serves every pod that has a stats volume.
type Node struct {
	// PodsDirectory is the kubelet's.
	PodsDirectory string
	Devices       Devices
	// OpenVolume returns a path descriptor. See OpenDetached.
	OpenVolume func(path string) (int, error)
	// IsOutOfRoom judges a spill file's disk. See the function of that name.
	IsOutOfRoom func(file int) bool
	Log         *slog.Logger
}

// Serve returns after ctx has ended, once the pods' sockets are removed or a few seconds have passed.
func (n *Node) Serve(ctx context.Context) error {
	type served struct {
		stop    context.CancelFunc
		stopped chan struct{}
	}
	pods := map[string]served{}
	for ctx.Err() == nil {
		entries, err := os.ReadDir(n.PodsDirectory)
		if err != nil {
			return err
		}
		gone := pods
		pods = map[string]served{}
		for _, entry := range entries {
			uid := entry.Name()
			if known, found := gone[uid]; found {
				pods[uid] = known
				delete(gone, uid)
			} else if podName.MatchString(uid) {
				podContext, stop := context.WithCancel(ctx)
				stopped := make(chan struct{})
				pods[uid] = served{stop, stopped}
				volume := filepath.Join(n.PodsDirectory, uid, "volumes", "kubernetes.io~empty-dir", contract.VolumeStats)
				go func() {
					defer close(stopped)
					newPod(n, uid, volume).serve(podContext)
				}()
			}
		}
		for _, pod := range gone {
			pod.stop()
		}
		sleep(ctx, findPodsEvery)
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	for _, pod := range pods {
		select {
		case <-pod.stopped:
		case <-grace.Done():
		}
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
