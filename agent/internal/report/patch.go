package report

import (
	"fmt"
	"regexp"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// A pod chooses its owner's name, and the patch will be pasted into a shell.
var plainName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)

// Where each kind that can be changed in place keeps its pods' spec.
var podSpecs = map[string]string{
	"Deployment": podTemplate, "StatefulSet": podTemplate, "DaemonSet": podTemplate, "ReplicaSet": podTemplate, "ReplicationController": podTemplate,
	"CronJob": `{"spec":{"jobTemplate":` + podTemplate + `}}`,
}

const podTemplate = `{"spec":{"template":{"spec":%s}}}`

// Patch returns the advice as a command, or as lines for a manifest where no command would do.
func Patch(c *agentv1.Container, d *agentv1.Diagnosis) string {
	if d.AdvisedLimitBytes == nil {
		return ""
	}
	request, limit := Quantity(d.GetAdvisedRequestBytes()), Quantity(d.GetAdvisedLimitBytes())
	spec := podSpecs[c.WorkloadKind]
	if spec == "" || !plainName.MatchString(c.Workload) || !plainName.MatchString(c.Namespace) || !plainName.MatchString(c.Container) {
		return fmt.Sprintf("resources:\n  requests: {memory: %s}\n  limits: {memory: %s}", request, limit)
	}
	list := "containers"
	if c.InitContainer {
		list = "initContainers"
	}
	change := fmt.Sprintf(`{%q:[{"name":%q,"resources":{"requests":{"memory":%q},"limits":{"memory":%q}}}]}`, list, c.Container, request, limit)
	return fmt.Sprintf("kubectl patch %s %s -n %s -p '%s'", strings.ToLower(c.WorkloadKind), c.Workload, c.Namespace, fmt.Sprintf(spec, change))
}

// Quantity writes advice, which is in whole MiB, as Kubernetes does.
func Quantity(bytes uint64) string { return fmt.Sprintf("%dMi", bytes>>20) }

// CoverReplicas raises one pod's advice to what its workload's other pods need, since a patch changes all.
func CoverReplicas(d *agentv1.Diagnosis, others []*agentv1.Diagnosis) {
	if d.AdvisedLimitBytes == nil || len(others) == 0 {
		return
	}
	covered := 1
	for _, other := range others {
		if other.AdvisedLimitBytes == nil {
			continue
		}
		covered++
		d.AdviceIsGuess = d.AdviceIsGuess || other.AdviceIsGuess
		d.AdvisedLimitBytes = new(max(d.GetAdvisedLimitBytes(), other.GetAdvisedLimitBytes()))
		d.AdvisedRequestBytes = new(max(d.GetAdvisedRequestBytes(), other.GetAdvisedRequestBytes()))
	}
	d.Evidence = append(d.Evidence, fmt.Sprintf("The advice is the highest of %d pods of this workload.", covered))
}
