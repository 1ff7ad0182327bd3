package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/cli/launch"
	"oakum.io/oakum/agent/internal/source/process"
)

// As in a shell.
const (
	statusCannotExecute = 126
	statusNotFound      = 127
)

// Only the first thread has the parent-death signal, so the exec must happen there.
func init() { runtime.LockOSThread() }

func newRunCommand() *cobra.Command {
	var settings launch.Settings
	var metricsAddress, model string
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command under the allocator",
		Long: "Run a command under the allocator. The command takes over this process, so it has the same pid,\n" +
			"gets every signal once, and its exit status is the one you see.",
		Example: "  oakum run --memory-target 512Mi --metrics-addr 127.0.0.1:9464 -- ./server --port 8080",
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) == 0 {
				return errors.New("run needs a command, as in 'oakum run -- ./server'")
			}
			return run(command, settings, metricsAddress, model, arguments)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&settings.Mode, "mode", "", "the `MODE`: observe only measures; tolerate, the default, also spills leaks to disk; reclaim also frees those that are proven")
	flags.StringVar(&settings.Quarantine, "quarantine", "", "reuse freed memory only once nothing points to it; the `SWITCH` is true or false")
	flags.Lookup("quarantine").NoOptDefVal = "true"
	flags.StringVar(&settings.Scan, "scan", "", "`WHEN` to scan for unreachable memory: auto, the default; request, for 'leaks --prove' alone; or off")
	flags.StringVar(&settings.MemoryTarget, "memory-target", "", "the footprint to stay under, a `SIZE` such as 512Mi")
	flags.StringVar(&settings.StaleAfter, "stale-after", "", "spill memory that has lain untouched for this `DURATION`, such as 30s, even with room to spare")
	flags.StringVar(&settings.SpillDirectory, "spill-dir", "", "the `DIRECTORY` for spill files, on a disk; with neither it, a memory target nor a stale time, nothing is spilled (default /var/tmp)")
	flags.StringVar(&settings.Library, "library", "", "the allocator's `FILE` (default liboakum.so beside oakum, or in ../lib)")
	flags.StringVar(&metricsAddress, "metrics-addr", "", "serve /metrics for the command and its descendants on `HOST:PORT`")
	flags.StringVar(&model, "model", "", "predict new sites' lifetimes with this `FILE` from 'oakum train'")
	return command
}

func run(command *cobra.Command, settings launch.Settings, metricsAddress, model string, arguments []string) error {
	environment, err := settings.Environment(os.Environ())
	if err != nil {
		return err
	}
	executable, err := exec.LookPath(arguments[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return cannotRun(arguments[0], errors.Unwrap(err))
	}
	if process.IsStatic(executable) && !process.IsGo(executable) {
		command.PrintErrf("oakum: %q is statically linked, so the allocator cannot be preloaded; it runs uncovered\n", arguments[0])
	}
	if warning := launch.SpillWarning(environment); warning != "" {
		command.PrintErrf("oakum: %s\n", warning)
	}
	if model != "" {
		if environment, err = launch.StartPredictor(model, environment); err != nil {
			return err
		}
	}
	if environment, err = launch.StartWiper(environment); err != nil {
		return err
	}
	if metricsAddress != "" {
		address, err := launch.StartServer(metricsAddress)
		if err != nil {
			return err
		}
		command.PrintErrf("oakum: metrics are at http://%s/metrics\n", address)
	}
	err = syscall.Exec(executable, arguments, environment)
	if errors.Is(err, syscall.ENOENT) {
		err = fmt.Errorf("its interpreter is missing, or its #! line ends in CRLF: %w", err)
	}
	return cannotRun(arguments[0], err)
}

func cannotRun(name string, cause error) error {
	status := statusCannotExecute
	if errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		status = statusNotFound
	}
	return statusError{fmt.Errorf("cannot run %q: %w", name, cause), status}
}
