package doctor

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"oakum.io/oakum/injector/contract"
)

const encryptionWayOut = "if the nodes' disks are already encrypted, set spill.encryption=off"

func (c Cluster) checkEncryption(ctx context.Context, admitted *corev1.Pod) verdict {
	if admitted == nil {
		return Unchecked.because("no trial pod was injected, so it is not known whether pods require it")
	}
	variables := admitted.Spec.Containers[0].Env
	switch index := slices.IndexFunc(variables, func(v corev1.EnvVar) bool { return v.Name == contract.EncryptionVariable }); {
	case index < 0:
		return OK.because("pods only observe by default, and write nothing to disk")
	case variables[index].Value == contract.EncryptionOff:
		return OK.because("spill.encryption is off, so pods spill in clear text and rely on the nodes' own disk encryption")
	}
	sets, err := list[appsv1.DaemonSet](ctx, c.Client, "/apis/apps/v1/daemonsets", labelled(ownLabels+"encryptor"))
	if err != nil {
		return Unchecked.because("%v", err)
	}
	if len(sets) == 0 {
		return Failed.because("pods spill only to encrypted devices, and there is no encryptor to make them, so leaks are not tolerated; "+
			"set agent.mode=daemonset, or %s", encryptionWayOut)
	}
	ready, wanted := countPods(sets)
	if wanted == 0 || ready < wanted {
		return Failed.because("%d of %d encryptors are ready, and pods on a node without one do not spill; 'kubectl -n %s logs -l %s' says why; %s",
			ready, wanted, sets[0].Namespace, ownLabels+"encryptor", encryptionWayOut)
	}
	return OK.because("%d of %d encryptors are ready", ready, wanted)
}
