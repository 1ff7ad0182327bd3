package discover

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"oakum.io/oakum/agent/test/nodetest"
	"oakum.io/oakum/injector/contract"
)

func TestAPodIsNamedAfterTheWorkloadThatItsOwnerManages(t *testing.T) {
	created := time.Date(2026, 3, 1, 12, 0, 5, 0, time.UTC)
	due := fmt.Sprint(created.Unix() / 60)
	hashed := map[string]string{"pod-template-hash": "5d9c7"}
	for _, c := range []struct {
		owner  Workload
		labels map[string]string
		want   Workload
	}{
		{Workload{}, nil, Workload{"Pod", "solo"}},
		{Workload{"ReplicaSet", "web-api-5d9c7"}, hashed, Workload{"Deployment", "web-api"}},
		{Workload{"ReplicaSet", "web-api"}, nil, Workload{"ReplicaSet", "web-api"}},
		{Workload{"ReplicaSet", "web-api"}, hashed, Workload{"ReplicaSet", "web-api"}},
		{Workload{"StatefulSet", "db"}, nil, Workload{"StatefulSet", "db"}},
		{Workload{"Job", "backup-" + due}, nil, Workload{"CronJob", "backup"}},
		{Workload{"Job", "migrate-20260301"}, nil, Workload{"Job", "migrate-20260301"}},
		{Workload{"Job", "migrate"}, nil, Workload{"Job", "migrate"}},
		{Workload{"Thing", strings.Repeat("é", 5000)}, nil, Workload{"Thing", strings.Repeat("é", 126)}},
	} {
		if got := workloadOf("solo", c.owner, c.labels, created); got != c.want {
			t.Errorf("%.40v: got %v, want %v", c.owner, got, c.want)
		}
	}
}

func TestAContainerIsFoundUnderEveryCgroupLayout(t *testing.T) {
	id, other := nodetest.ContainerID("app"), nodetest.ContainerID("other")
	for layout, found := range map[string]bool{
		"0::/kubepods/burstable/pod1/ID\n":                                                     true,
		"0::/../../pod1/ID\n":                                                                  true, // seen from the agent's own cgroup namespace
		"0::/kubepods.slice/kubepods-pod1.slice/cri-containerd-ID.scope\n":                     true,
		"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:ID\n":          true,
		"0::/kubepods.slice/kubepods-pod1.slice/crio-ID.scope/container\n":                     true,
		"0::/kubepods/pod1/crio-ID\n":                                                          true,
		"0::/kubepods.slice/kubepods-pod1.slice/docker-ID.scope\n":                             true,
		"0::/system.slice/docker-OTHER.scope/kubelet.slice/p.slice/cri-containerd-ID.scope\n":  true,
		"12:pids:/kubepods/pod1/ID\n11:memory:/kubepods/pod1/ID\n0::/system.slice/a.service\n": true,
		"0::/kubepods.slice/kubepods-pod1.slice/crio-conmon-ID.scope\n":                        false,
		"0::/kubepods/pod1/OTHER\n":                                                            false,
		"0::/\n":                                                                               false,
		"":                                                                                     false,
	} {
		cgroups := strings.NewReplacer("ID", id, "OTHER", other).Replace(layout)
		if got := containerOf(cgroups, map[string]bool{id: true}); (got == id) != found {
			t.Errorf("%q: got %q", layout, got)
		}
	}
}

func TestTheKillSwitchIsReadAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]Switch{
		"true": On, "True": On, "TRUE\r\n": On, "\ufefftrue": On, "yes": On, "1": On,
		"false": Off, "off": Off, "": Off, "\n": Off, "ture": Undecided,
	} {
		if got := readSwitch(map[string]string{"key": text}, "key"); got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}

func TestAnEditedRecordCannotNameOtherPathsOrNewReasons(t *testing.T) {
	pod := nodetest.InjectedPod("node", "web", "app", "proxy")
	pod.Annotations[contract.AnnotationInjected] = "app,../../other,ghost,app"
	pod.Annotations[contract.AnnotationSkipped] = "proxy=<script>,app=conflict,../x=conflict"
	want := []Container{{Name: "app", Life: NotRunning}, {Name: "proxy", Skipped: contract.SkipUnknown, Life: NotRunning}}
	if got := describe(pod, "/pods").Containers; !reflect.DeepEqual(got, want) {
		t.Errorf("node: got %+v", got)
	}
	want = []Container{{Name: "app"}, {Name: "ghost"}, {Name: "proxy", Skipped: contract.SkipUnknown}}
	if got := containersOfRecord(contract.ReadRecord(pod.Annotations)); !reflect.DeepEqual(got, want) {
		t.Errorf("sidecar: got %+v", got)
	}
}

func TestPodsThatNeedNoNodeAgentAreLeftOut(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"ended":         func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded },
		"has a sidecar": func(pod *corev1.Pod) { pod.Spec.InitContainers = []corev1.Container{{Name: contract.SidecarContainer}} },
	} {
		pod := nodetest.InjectedPod("node", "web", "app")
		if change(pod); describe(pod, "/pods") != nil {
			t.Errorf("a pod that %s is watched", name)
		}
	}
}

func TestAPodThatDidNotOptInIsWatchedWithItsLimit(t *testing.T) {
	pod := nodetest.InjectedPod("node", "etcd", "app")
	pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}
	want := []Container{{Name: "app", Unrecorded: true, LimitBytes: 1 << 30, Life: NotRunning}}
	if got := describe(pod, "/pods"); got.OptedIn() || got.CgroupUID != "hash" || !reflect.DeepEqual(got.Containers, want) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAnEmptyDirCountsAsTheStatsVolume(t *testing.T) {
	pod := nodetest.InjectedPod("node", "web", "app")
	pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}
	if got := describe(pod, "/pods").StatsVolume; got != "" {
		t.Errorf("got %q", got)
	}
}

func TestAContainerIsJudgedByItsLargestProcess(t *testing.T) {
	library := filepath.Join(t.TempDir(), contract.LibraryName)
	content, err := os.ReadFile(nodetest.CompileService(t, "-shared", "-fPIC"))
	nodetest.Must(t, err)
	nodetest.Write(t, library, content)
	preload := []string{"LD_PRELOAD=" + library}
	dynamic, static, setuid := nodetest.CompileService(t), nodetest.CompileService(t, "-static"), nodetest.CompileService(t)
	nodetest.Must(t, os.Chmod(setuid, 0o700|os.ModeSetuid))
	small := func(environment []string, program string) int {
		return nodetest.StartService(t, environment, program).PID
	}
	large := func(environment []string, program string) int {
		service := nodetest.StartService(t, environment, program)
		service.Do(t, "grow")
		return service.PID
	}
	ended := nodetest.StartService(t, nil, dynamic)
	ended.Stop()

	for name, c := range map[string]struct {
		pids []int
		want Preload
	}{
		"a static service behind a shell":      {[]int{small(preload, dynamic), large(preload, static)}, PreloadStatic},
		"a service behind a static init":       {[]int{small(preload, static), large(preload, dynamic)}, PreloadMapped},
		"a service that lost LD_PRELOAD":       {[]int{large(nil, dynamic), small(preload, dynamic)}, PreloadAbsent},
		"a setuid service without the library": {[]int{small(nil, setuid)}, PreloadPrivileged},
		"a process that has ended":             {[]int{ended.PID}, PreloadUnseen},
		"no process":                           {nil, PreloadUnseen},
	} {
		if got := Proc("/proc").MainPreload(c.pids); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
