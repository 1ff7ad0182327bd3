package daemon

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze/course"
	"oakum.io/oakum/agent/internal/daemon/history"
	"oakum.io/oakum/agent/test/nodetest"
)

const (
	targetProcesses   = 250
	targetCorePercent = 1.0
	targetMiB         = 64.0

	containersPerPod = 2
	scrapePeriod     = 30 * time.Second
	scrapes          = 2

	// A Python service that has imported a good deal, and leaks.
	pythonService = `
import asyncio, decimal, email.parser, http.server, json, sqlite3, ssl, sys, time, unittest, xml.dom.minidom
kept = [bytes(4000) for _ in range(2000)]
print(flush=True)
for _ in range(600):
    kept += [b"x" * (4000 + len(kept) % 2) for _ in range(25)]
    time.sleep(0.1)
`
)

type cost struct{ corePercent, peakMiB float64 }

// BenchmarkAgentCost runs bin/oakum with the chart's settings against a real API server. Every
// process has a container to itself, which costs the most. It ignores b.N.
func BenchmarkAgentCost(b *testing.B) {
	cluster := nodetest.StartCluster(b)
	events := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}}
	kubeconfig := cluster.Kubeconfig(b, "agent", append(nodetest.AgentRules(fleetConfigMap), events)...)
	measure := func(name string, processes int, start func(b *testing.B, statsDir string)) (measured cost) {
		b.Run(fmt.Sprintf("%d-%s", processes, name), func(b *testing.B) {
			node := &testNode{cluster, kubeconfig, fmt.Sprintf("%s-%d", name, processes), b.TempDir()}
			cgroupDir, stateDir, counted := b.TempDir(), b.TempDir(), "oakum_processes"
			state, err := history.Open(history.Config{Directory: stateDir})
			must(b, err)
			for i := range processes / containersPerPod {
				pod := nodetest.InjectedPod(node.name, fmt.Sprintf("%s-%d", node.name, i), "app", "worker")
				if start == nil {
					pod.Annotations, counted = nil, "oakum_container_verdict"
				}
				node.Run(b, pod)
				for _, container := range pod.Spec.Containers {
					giveAWeek(b, pod, container.Name, cgroupDir, state)
					if start != nil {
						start(b, nodetest.StatsDir(node.podsDir, pod, container.Name))
					}
				}
			}
			measured = watch(b, node, counted, processes, "--cgroup-dir", cgroupDir, "--state-dir", stateDir)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(measured.corePercent, "%core")
			b.ReportMetric(measured.peakMiB, "peak-MiB")
			if processes == targetProcesses && (measured.corePercent >= targetCorePercent || measured.peakMiB >= targetMiB) {
				b.Errorf("%.2f%% of a core and %.1f MiB; the targets are %g%% and %g MiB", measured.corePercent, measured.peakMiB, targetCorePercent, targetMiB)
			}
		})
		return measured
	}

	measure("uninjected", targetProcesses, nil)
	program := nodetest.CompileService(b)
	measure("real", targetProcesses, func(b *testing.B, statsDir string) {
		nodetest.StartService(b, nodetest.UnderAllocator(b, statsDir), program).Do(b, "grow")
	})

	// 2,500 real heaps would need more memory than most machines have.
	segment := capturePythonSegment(b)
	holdCopy := func(b *testing.B, statsDir string) { nodetest.Hold(b, filepath.Join(statsDir, "1-1.oakum"), segment) }
	few, many := measure("copies", targetProcesses, holdCopy), measure("copies", 10*targetProcesses, holdCopy)
	if few != (cost{}) && (many.corePercent > 10*few.corePercent || many.peakMiB > 10*few.peakMiB) {
		b.Errorf("ten times the processes cost %.1f times the CPU and %.1f times the memory", many.corePercent/few.corePercent, many.peakMiB/few.peakMiB)
	}
}

func capturePythonSegment(b *testing.B) []byte {
	statsDir := b.TempDir()
	python := nodetest.StartService(b, append(nodetest.UnderAllocator(b, statsDir), "PYTHONMALLOC=malloc"), "/usr/bin/python3", "-c", pythonService)
	time.Sleep(25 * time.Second) // long enough to fill the finest history
	python.Stop()
	files, err := filepath.Glob(filepath.Join(statsDir, "*"+abi.SegmentSuffix))
	if len(files) != 1 {
		b.Fatalf("Python left the segments %v: %v", files, err)
	}
	file, err := os.Open(files[0])
	must(b, err)
	defer file.Close()
	snapshot, err := abi.Read(file)
	must(b, err)
	b.Logf("Python's segment has %d sites and %d modules", len(snapshot.Sites), len(snapshot.Mappings))
	// The agent reads only the newer slot, and leaving out the other saves disk.
	return abitest.Segment(snapshot)
}

// giveAWeek makes a container's cgroup, and a history that is as long as any, and costly to judge.
func giveAWeek(b *testing.B, pod *corev1.Pod, container, cgroupDir string, state *history.Store) {
	const week, heldBytes = 7 * 24 * time.Hour, 500 * mebibyte
	run := &history.Run{ID: nodetest.ContainerID(pod.Name + "/" + container)}
	for age := week; age > time.Second; age -= max(10*time.Second, age/30) {
		run.History.Add(course.NewSample(time.Now().Add(-age), heldBytes-uint64(400*age.Seconds())+uint64(age.Seconds())%7*mebibyte, 0, 0))
	}
	key := agentv1.Key{Namespace: pod.Namespace, Pod: pod.Name, Container: container}
	must(b, state.SaveTrail(key, history.Trail{PodUID: string(pod.UID), Run: run}))
	nodetest.Cgroup{AnonymousBytes: heldBytes, LimitBytes: 2 * heldBytes}.Show(b, nodetest.CgroupDir(cgroupDir, string(pod.UID), run.ID))
}

// watch wants the series called counted to add up to the number of processes.
func watch(b *testing.B, node *testNode, counted string, processes int, flags ...string) cost {
	address := nodetest.FreeAddress(b)
	command := exec.Command(nodetest.Built(b, "bin/oakum"), "agent", "--kubeconfig", node.kubeconfig, "--node-name", node.name,
		"--kubelet-pods-dir", node.podsDir, "--metrics-addr", address, "--log-level=warn",
		"--api-addr", nodetest.FreeAddress(b), "--profiles-addr", nodetest.FreeAddress(b),
		"--kill-switch-configmap", metav1.NamespaceDefault+"/"+fleetConfigMap)
	command.Args, command.Stderr = append(command.Args, flags...), os.Stderr
	must(b, command.Start())
	defer func() { _, _ = command.Process.Signal(syscall.SIGTERM), command.Wait() }()
	agent := &runningAgent{url: "http://" + address}
	agent.await(b, counted, float64(processes))

	started, before := time.Now(), cpuTime(b, command.Process.Pid)
	for i := range scrapes {
		_, scrape := agent.get(b, "/metrics")
		if seen, _ := sum(scrape, counted); int(seen) != processes {
			b.Fatalf("a scrape showed %g processes", seen)
		}
		time.Sleep(time.Until(started.Add(time.Duration(i+1) * scrapePeriod)))
	}
	share := (cpuTime(b, command.Process.Pid) - before).Seconds() / time.Since(started).Seconds()

	process, err := procfs.NewProc(command.Process.Pid)
	must(b, err)
	status, err := process.NewStatus()
	must(b, err)
	return cost{100 * share, float64(status.VmHWM) / mebibyte}
}

// cpuTime reads the clock that clock_getcpuclockid(3) gives for a process.
func cpuTime(b *testing.B, pid int) time.Duration {
	var spent unix.Timespec
	must(b, unix.ClockGettime(int32(^pid<<3|2), &spent))
	return time.Duration(spent.Nano())
}
