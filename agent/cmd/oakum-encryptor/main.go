// Command oakum-encryptor gives the pods of its node encrypted devices to spill to, and does nothing else.
// It is the one part of oakum that runs in a privileged container.
//
// Imports: spill/dmcrypt, spill/encryptor.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/spill/dmcrypt"
	"oakum.io/oakum/agent/internal/spill/encryptor"
)

func main() {
	pods := flag.String("kubelet-pods-dir", "/var/lib/kubelet/pods", "where the kubelet's pods directory is mounted")
	flag.Parse()
	if err := run(*pods); err != nil {
		fmt.Fprintln(os.Stderr, "oakum-encryptor:", err)
		os.Exit(1)
	}
}

func run(pods string) error {
	if err := encryptor.Confine(); err != nil {
		return fmt.Errorf("giving up the network and needless capabilities, which takes a privileged container: %w", err)
	}
	unix.Umask(0)
	// A container's /dev is its own.
	kernel, err := dmcrypt.Open("/dev")
	if err == nil {
		err = kernel.Try()
	}
	if err != nil {
		return fmt.Errorf("this node cannot encrypt, so its pods will not spill; if its disks are already encrypted, set spill.encryption=off: %w", err)
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if err := kernel.RemoveAbandoned(); err != nil {
		log.Warn("cannot remove abandoned devices", "error", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer stop()
	log.Info("serving")
	node := encryptor.Node{PodsDirectory: pods, Devices: kernel, OpenVolume: encryptor.OpenDetached, IsOutOfRoom: encryptor.IsOutOfRoom, Log: log}
	return node.Serve(ctx)
}
