package discover

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"oakum.io/oakum/injector/contract"
)

const (
	podInfoPeriod = 2 * time.Second
	// A sidecar cannot check the record against the pod's spec, so it bounds it.
	maxSidecarContainers = 128
)

// Sidecar follows the pod that the agent runs in, through a downward API volume.
type Sidecar struct {
	podInfoDir, statsVolume string
	owner                   Workload
	created                 time.Time
	pod                     atomic.Pointer[Pod]
}

// NewSidecar returns a source of one pod. Its owner is KIND/NAME, or empty for a bare pod.
func NewSidecar(podInfoDir, statsVolume, owner string) (*Sidecar, error) {
	kind, name, _ := strings.Cut(strings.TrimSpace(owner), "/")
	if owner != "" && (kind == "" || name == "") {
		return nil, fmt.Errorf("the owner %q is not KIND/NAME, such as ReplicaSet/web-5d9c7b6f4", owner)
	}
	return &Sidecar{podInfoDir: podInfoDir, statsVolume: statsVolume, owner: Workload{kind, name}, created: time.Now()}, nil
}

// Start returns once the pod is known, and follows it until ctx ends.
func (s *Sidecar) Start(ctx context.Context, events Events) error {
	pod, err := s.read()
	if err != nil {
		return err
	}
	s.pod.Store(pod)
	go wait.Until(func() { s.refresh(events) }, podInfoPeriod, ctx.Done())
	return nil
}

// Pods returns the one pod. Call it only after Start.
func (s *Sidecar) Pods() []*Pod { return []*Pod{s.pod.Load()} }

func (s *Sidecar) refresh(events Events) {
	if pod, err := s.read(); err != nil {
		events.Failed("pod_info", err)
	} else if !reflect.DeepEqual(pod, s.pod.Load()) {
		s.pod.Store(pod)
		events.Changed()
	}
}

func (s *Sidecar) read() (*Pod, error) {
	info := map[string]string{}
	for _, item := range []string{"name", "namespace", "labels", "annotations"} {
		text, err := os.ReadFile(filepath.Join(s.podInfoDir, item))
		if err != nil {
			return nil, fmt.Errorf("reading the pod's %s from its downward API volume: %w", item, err)
		}
		info[item] = strings.Trim(string(text), " \t\r\n\ufeff")
	}
	name, annotations := clip(info["name"], validation.DNS1123SubdomainMaxLength), parsePairs(info["annotations"])
	return &Pod{
		UID: name, Namespace: clip(info["namespace"], validation.DNS1123LabelMaxLength), Name: name,
		Workload:    workloadOf(name, s.owner, parsePairs(info["labels"]), s.created),
		StatsVolume: s.statsVolume,
		KillSwitch:  readSwitch(annotations, contract.AnnotationKillSwitch),
		Containers:  containersOfRecord(contract.ReadRecord(annotations)),
	}, nil
}

func containersOfRecord(record contract.Record) []Container {
	reasons := record.Skipped
	for _, name := range record.Injected {
		reasons[name] = ""
	}
	var containers []Container
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		if len(containers) < maxSidecarContainers && len(validation.IsDNS1123Label(name)) == 0 {
			containers = append(containers, Container{Name: name, Skipped: reasons[name]})
		}
	}
	return containers
}

// parsePairs reads the kubelet's lines of key="value", where the value is quoted as in Go.
func parsePairs(text string) map[string]string {
	pairs := map[string]string{}
	for line := range strings.Lines(text) {
		key, quoted, _ := strings.Cut(strings.TrimSpace(line), "=")
		if value, err := strconv.Unquote(quoted); err == nil {
			pairs[key] = value
		}
	}
	return pairs
}
