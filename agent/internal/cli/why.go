package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/client"
	"oakum.io/oakum/agent/internal/export/text"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/injector/contract"
)

const (
	shortestWatch = time.Second
	askAgainEvery = 2 * time.Second
	// A workload's advice covers so many of its pods.
	mostReplicas = 20
)

func newWhyCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "why TARGET", Short: "Say why memory runs out, and what to do about it",
		Long:    "It needs no allocator. The verdict is leaking, growing, spiking, tight, steady or unknown.",
		Example: "  oakum why deploy/shop\n  oakum why pod/shop-0 --previous\n  oakum why 412 --for 2m",
	}
	watch := contract.Duration{Duration: 30 * time.Second}
	command.Flags().Var(&watch, "for", "how long to watch, if there is no history yet")
	output, f := AddOutputFlags(command), AddTargetFlags(command)
	f.withoutAllocator = true
	command.PreRunE = func(*cobra.Command, []string) error {
		if watch.Duration < shortestWatch {
			return errors.New("--for must be at least 1s")
		}
		return nil
	}
	return f.onTarget(command, func(t Target) error {
		found, err := t.Why(watch.Duration)
		if err != nil {
			return err
		}
		found.Diagnosis.Patch = report.Patch(found.Summary, found.Diagnosis)
		return output.Print(command, text.Why{Diagnosis: found.Diagnosis})
	})
}

func (t podTarget) Why(watch time.Duration) (*agentv1.Report, error) {
	found, err := t.diagnosis(t.container)
	for until, first := time.Now().Add(watch), true; err == nil && lacksHistory(found, watch) && time.Now().Before(until); first = false {
		if first {
			PrintNotes(t.command, "There is too little history, so this watches for up to "+report.Duration(watch.Seconds())+".")
		}
		time.Sleep(min(askAgainEvery, time.Until(until)))
		found, err = t.diagnosis(t.container)
	}
	if err != nil {
		return nil, err
	}
	found.Diagnosis.Subject = t.container.String()
	var replicas []*agentv1.Diagnosis
	for _, replica := range t.replicas[:min(len(t.replicas), mostReplicas-1)] {
		if other, err := t.diagnosis(replica); err != nil {
			warn(t.command, []error{err})
		} else {
			replicas = append(replicas, other.Diagnosis)
		}
	}
	report.CoverReplicas(found.Diagnosis, replicas)
	return found, nil
}

func (t podTarget) diagnosis(container client.Container) (*agentv1.Report, error) {
	found, err := container.Report(t.command.Context())
	if err != nil {
		return nil, printable(err)
	}
	report.Rediagnose(found)
	return found, nil
}

func lacksHistory(r *agentv1.Report, watch time.Duration) bool {
	return r.Summary.GetEnded() == nil && r.Diagnosis.Verdict == agentv1.VerdictUnknown && r.Diagnosis.CoveredSeconds < watch.Seconds()
}
