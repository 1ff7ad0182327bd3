package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/client/kube"
	"oakum.io/oakum/agent/internal/doctor"
	"oakum.io/oakum/agent/internal/report"
)

const (
	statusUnchecked = 2
	// A dry run waits for the webhook, and the API server gives that up to 30 seconds.
	doctorRequestTimeout = 45 * time.Second
	doctorRequestsPerSec = 50
)

type doctorFlags struct {
	asJSON, cluster                bool
	spillDir, library              string
	kubeconfig, context, namespace string
}

func newDoctorCommand() *cobra.Command {
	var f doctorFlags
	command := &cobra.Command{
		Use:   "doctor [flags] [PROGRAM...]",
		Short: "Say what will and will not work on this machine, or in a cluster",
		Long: "Check this machine and any programs named, with a real leak of a few seconds, or with --cluster a cluster.\n" +
			"The exit status is 1 if a check failed, 2 if none did but one could not be made, and otherwise 0.",
		Example: "  oakum doctor ./server\n  oakum doctor --cluster --json",
		RunE:    f.run,
	}
	flags := command.Flags()
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	flags.StringVar(&f.spillDir, "spill-dir", "", "the `DIRECTORY` for spill files (default $OAKUM_SPILL_DIR, or /var/tmp)")
	flags.StringVar(&f.library, "library", "", "the allocator's `FILE` (default liboakum.so beside oakum, or in ../lib)")
	flags.BoolVar(&f.cluster, "cluster", false, "check a cluster instead of this machine")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "cluster: the kubeconfig `FILE` (default as for kubectl)")
	flags.StringVar(&f.context, "context", "", "cluster: the kubeconfig context's `NAME`")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "cluster: the `NAMESPACE` for dry-run pods (default the first that opted in, or default)")
	return command
}

func (f *doctorFlags) run(command *cobra.Command, programs []string) error {
	ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	findings, err := f.check(ctx, programs)
	if err != nil {
		return err
	}
	if f.asJSON {
		err = report.WriteJSON(command.OutOrStdout(), findings)
	} else {
		err = findings.WriteText(command.OutOrStdout())
	}
	names := strings.Join(findings.Names(findings.Status), ", ")
	switch {
	case err == nil && findings.Status == doctor.Failed:
		return fmt.Errorf("failed: %s", names)
	case err == nil && findings.Status == doctor.Unchecked:
		return statusError{fmt.Errorf("could not check: %s", names), statusUnchecked}
	}
	return err
}

func (f *doctorFlags) check(ctx context.Context, programs []string) (doctor.Report, error) {
	if !f.cluster {
		if f.kubeconfig+f.context+f.namespace != "" {
			return doctor.Report{}, errors.New("--kubeconfig, --context and --namespace need --cluster")
		}
		spillDir := cmp.Or(f.spillDir, os.Getenv("OAKUM_SPILL_DIR"), "/var/tmp")
		return doctor.Machine{SpillDir: spillDir, Library: f.library, Programs: programs}.Check(ctx), nil
	}
	if len(programs) > 0 || f.spillDir+f.library != "" {
		return doctor.Report{}, errors.New("programs, --spill-dir and --library are for this machine, so leave out --cluster")
	}
	config, err := kube.UserConfig(f.kubeconfig, f.context)
	if err != nil {
		return doctor.Report{}, statusError{err, statusUnchecked}
	}
	config.Timeout, config.QPS = doctorRequestTimeout, doctorRequestsPerSec
	client, err := kube.NewClient(config)
	if err != nil {
		return doctor.Report{}, statusError{err, statusUnchecked}
	}
	return doctor.Cluster{Client: client, Namespace: f.namespace}.Check(ctx), nil
}
