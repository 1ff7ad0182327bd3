package monitoring

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/test/nodetest"
)

const (
	nodeName = "node"
	// At most 512 MiB for each leaking process, of which a usual run needs a tenth.
	mostLeaks = 2048
)

// A node has the pods of some StatefulSets, whose processes run on this machine.
type node struct {
	cluster            *nodetest.Cluster
	podsDir, cgroupDir string
}

// Alerts name no pod, so those that must raise their own, or none, are each a workload.
var ownWorkloads = map[string]string{"steady": "steady", "capped": "capped", "uncovered": "uncovered"}

func (n node) addPod(t *testing.T, name string) (statsDir string) {
	t.Helper()
	pod := nodetest.InjectedPod(nodeName, name, "app")
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: cmp.Or(ownWorkloads[name], "shop"), UID: "1", Controller: new(true)}}
	n.cluster.Run(t, pod)
	if name == chosen["pod"] {
		// A level cgroup with no limit, so that the process's own figures decide.
		nodetest.Cgroup{AnonymousBytes: 1 << 20}.Show(t, nodetest.CgroupDir(n.cgroupDir, string(pod.UID), nodetest.ContainerID(name+"/app")))
	}
	statsDir = nodetest.StatsDir(n.podsDir, pod, "app")
	must(t, os.MkdirAll(statsDir, 0o750))
	return statsDir
}

// reportKilled says what a kubelet would of a container that ran out of memory.
func (n node) reportKilled(t *testing.T, name string) {
	t.Helper()
	var pod corev1.Pod
	must(t, n.cluster.Get(t.Context(), client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: name}, &pod))
	status := &pod.Status.ContainerStatuses[0]
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ContainerID: status.ContainerID, Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.Now(),
	}}
	must(t, n.cluster.Status().Update(t.Context(), &pod))
}

// withLimit is as if the cgroup had a limit, since a test must not change the machine's cgroups.
func withLimit(snapshot *abi.Snapshot) {
	snapshot.Totals.CgroupUsageBytes = snapshot.Totals.FootprintBytes
	snapshot.Totals.CgroupLimitBytes = snapshot.Totals.FootprintBytes + 16<<20
}

// withLongLife is as if the process had run for long with a model, and merged until it could no more.
func withLongLife(snapshot *abi.Snapshot) {
	t := &snapshot.Totals
	t.CompactionState, t.MergedPagesTotal, t.PausesTotal, t.PlacedSiteCount = abi.CompactionStateOutOfMappings, 1, 1, 1
	t.PredictionsExactTotal, t.PredictionsOneOffTotal, t.PredictionsWrongTotal = 5, 2, 1
	snapshot.LifetimeClasses = []abi.LifetimeClass{abi.LifetimeImmortal: {LiveBytes: 1, PredictedBytes: 1, HugePageBytes: 2 << 20}}
}

// withNoHeadroom is as if scans were being skipped, and a quarantine overflowing for want of them.
func withNoHeadroom(snapshot *abi.Snapshot) {
	snapshot.Totals.ScanState, snapshot.Totals.QuarantineState = abi.ScanStateNoHeadroom, abi.QuarantineStateOverflowing
}

// addCopy gives a pod the stats of a real process, changed.
func (n node) addCopy(t *testing.T, name, fromStatsDir string, changes ...func(*abi.Snapshot)) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(fromStatsDir, "*.oakum"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("the segments are %v: %v", paths, err)
	}
	segment, err := os.Open(paths[0])
	must(t, err)
	defer segment.Close()
	snapshot, err := abi.Read(segment)
	must(t, err)
	for _, change := range changes {
		change(snapshot)
	}
	nodetest.Hold(t, filepath.Join(n.addPod(t, name), "1-1.oakum"), abitest.Segment(snapshot))
}
