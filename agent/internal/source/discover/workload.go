package discover

import (
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	templateHashLabel = "pod-template-hash"
	// A retried pod can start long after its job was due.
	longestCronJobDelay = 30 * 24 * time.Hour
)

// Workload is the object that a pod's owner manages: a Deployment rather than its ReplicaSet.
type Workload struct{ Kind, Name string }

// workloadOf goes by the controllers' naming rules, so the agent needs no right to read owners.
func workloadOf(pod string, owner Workload, labels map[string]string, created time.Time) Workload {
	switch owner.Kind {
	case "":
		return Workload{"Pod", pod}
	case "ReplicaSet":
		if hash := labels[templateHashLabel]; hash != "" && strings.HasSuffix(owner.Name, "-"+hash) {
			owner = Workload{"Deployment", strings.TrimSuffix(owner.Name, "-"+hash)}
		}
	case "Job":
		if dash := strings.LastIndexByte(owner.Name, '-'); dash > 0 && isScheduleTime(owner.Name[dash+1:], created) {
			owner = Workload{"CronJob", owner.Name[:dash]}
		}
	}
	// The API server does not limit an owner reference's length.
	return Workload{clip(owner.Kind, validation.DNS1035LabelMaxLength), clip(owner.Name, validation.DNS1123SubdomainMaxLength)}
}

// A CronJob ends a job's name with the minute, since 1970, at which it was due.
func isScheduleTime(suffix string, created time.Time) bool {
	minutes, err := strconv.ParseInt(suffix, 10, 32)
	delay := created.Sub(time.Unix(minutes*60, 0))
	return err == nil && delay > -time.Hour && delay < longestCronJobDelay
}

func clip(text string, maxBytes int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxBytes)], ""))
}
