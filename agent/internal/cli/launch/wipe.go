package launch

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/agent/internal/spill/handover"
	"oakum.io/oakum/agent/internal/spill/wiper"
)

var wiperHelper = Helper{"internal-wiper", 2, wipe}

// With none of these, the allocator writes no clear text.
var clearTextVariables = []string{"OAKUM_MEMORY_TARGET", "OAKUM_STALE_AFTER", "OAKUM_SPILL_DIR"}

// StartWiper leaves behind a process that overwrites what the command and its descendants spilled,
// as each ends. It returns the environment that leads them to it.
func StartWiper(environment []string) ([]string, error) {
	mayWrite := slices.ContainsFunc(environment, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return value != "" && slices.Contains(clearTextVariables, name)
	})
	// When the first process of a container ends, so do all the others.
	if !mayWrite || slices.Contains(environment, "OAKUM_MODE=observe") || os.Getpid() == 1 {
		return environment, nil
	}
	name := "oakum-wiper-" + rand.Text()
	listener, err := net.ListenUnix(handover.Network, &net.UnixAddr{Name: "@" + name})
	if err != nil {
		return nil, fmt.Errorf("making a socket for spill files: %w", err)
	}
	if err := wiperHelper.startListening(listener); err != nil {
		return nil, fmt.Errorf("starting the process that overwrites spill files: %w", err)
	}
	return withVariable(environment, abi.WiperVariable, name), nil
}

func wipe(pid process.PID, _ []string) error {
	listener, err := net.FileListener(handedFile())
	if err != nil {
		return err
	}
	// A service manager signals the command and us together, just when there is work to do.
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	variable := abi.WiperVariable + "=" + strings.TrimPrefix(listener.Addr().String(), "@")
	wiper.Serve(listener.(*net.UnixListener), func() {
		for found := true; found; pid, found = findHeir(variable) {
			process.NewFamily(pid).WaitForFounder()
		}
	})
	return nil
}

// findHeir finds a process with that variable, such as a daemon that the command left behind.
func findHeir(variable string) (process.PID, bool) {
	all, _ := procfs.AllProcs()
	for _, candidate := range all {
		if environment, _ := candidate.Environ(); slices.Contains(environment, variable) {
			return process.PID(candidate.PID), true
		}
	}
	return 0, false
}
