package webhook

import (
	"context"
	"errors"
	"log/slog"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"oakum.io/oakum/injector/contract"
)

// A flood of tickets is swept a page at a time, within the injector's memory.
const ticketsAtOnce = 500

// addSweeper deletes the expired tickets of `kubectl oakum`, which Kubernetes would keep for a day. RBAC
// cannot hold that right to one signer, so neither users nor nodes are given it.
func addSweeper(mgr manager.Manager, after time.Duration) error {
	if after == 0 {
		return nil
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := sweep(ctx, mgr, time.Now().Add(-after)); err != nil && ctx.Err() == nil {
				slog.Warn("cannot delete expired tickets", "error", err)
			}
		}, after/5)
		return nil
	}))
}

func sweep(ctx context.Context, mgr manager.Manager, before time.Time) error {
	var tickets certificatesv1.CertificateSigningRequestList
	err := mgr.GetAPIReader().List(ctx, &tickets, client.MatchingFields{"spec.signerName": contract.TicketSigner}, client.Limit(ticketsAtOnce))
	for _, ticket := range tickets.Items {
		if ticket.CreationTimestamp.Time.Before(before) {
			err = errors.Join(err, client.IgnoreNotFound(mgr.GetClient().Delete(ctx, &ticket, client.Preconditions{UID: &ticket.UID})))
		}
	}
	return err
}
