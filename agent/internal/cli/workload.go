package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const podKind = "Pod"

// The short names are kubectl's.
var kinds = []struct{ kind, short string }{
	{podKind, "po"}, {"Deployment", "deploy"}, {"StatefulSet", "sts"}, {"DaemonSet", "ds"}, {"ReplicaSet", "rs"},
	{"ReplicationController", "rc"}, {"Job", "job"}, {"CronJob", "cj"},
}

// kindOf takes what kubectl does, such as deploy, Deployments or deployment.apps. It returns "" for all else.
func kindOf(typed string) string {
	typed, group, _ := strings.Cut(strings.ToLower(typed), ".")
	for _, k := range kinds {
		if whole := strings.ToLower(k.kind); slices.Contains([]string{k.short, whole, whole + "s"}, typed) && slices.Contains([]string{"", "apps", "batch"}, group) {
			return k.kind
		}
	}
	return ""
}

// parseObject reads KIND/NAME, or a pod's bare name.
func parseObject(argument string) (kind, name string, err error) {
	kind, name = podKind, strings.TrimSpace(argument)
	if typed, rest, found := strings.Cut(name, "/"); found {
		// An operator's own kind may own pods too.
		if kind, name = cmp.Or(kindOf(typed), typed), rest; len(validation.IsDNS1123Label(strings.ToLower(kind))) > 0 {
			return "", "", fmt.Errorf("%q is not a pod or a workload; write pod/NAME or deploy/NAME, or use -l", argument)
		}
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", "", fmt.Errorf("%q is not the name of a %s", name, strings.ToLower(kind))
	}
	return kind, name, nil
}
