package doctor

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"oakum.io/oakum/injector/contract"
)

const fleetSwitchName = "oakum-kill-switch"

// checkKillSwitch warns, since a switch that is left on silently ends all spilling.
func (c Cluster) checkKillSwitch(ctx context.Context) verdict {
	switches, err := list[corev1.ConfigMap](ctx, c.Client, "/api/v1/configmaps", labelled("app.kubernetes.io/name=oakum"),
		func(request *rest.Request) { request.Param("fieldSelector", "metadata.name="+fleetSwitchName) })
	if apierrors.IsForbidden(err) {
		return Warning.because("you may not list the ConfigMap %s, so the switch may be on; 'oakum top' shows it too", fleetSwitchName)
	}
	if err != nil {
		return Unchecked.because("%v", err)
	}
	for _, fleet := range switches {
		text := fleet.Data[contract.KillSwitchKey]
		if on, ok := contract.ParseSwitch(text); on {
			return Warning.because("the fleet's kill switch is on, so nothing is spilled; see the ConfigMap %s/%s", fleet.Namespace, fleet.Name)
		} else if !ok && strings.TrimSpace(text) != "" {
			return Warning.because("the ConfigMap %s/%s says neither true nor false, so the fleet stays as it was", fleet.Namespace, fleet.Name)
		}
	}
	return OK.because("the fleet's kill switch is off; 'oakum top' shows pods that have their own on")
}
