package cgroup_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/source/cgroup"
	"oakum.io/oakum/agent/test/nodetest"
)

const mib = 1 << 20

func group(t testing.TB, dir string, files map[string]string) cgroup.Group {
	for name, content := range files {
		nodetest.Write(t, filepath.Join(dir, name), []byte(strings.ReplaceAll(content, "M", "000000")))
	}
	return cgroup.Group(dir)
}

func TestMemoryIsSplitUnderEveryKernel(t *testing.T) {
	const m = 1_000_000
	for name, c := range map[string]struct {
		files map[string]string
		want  cgroup.Reading
	}{
		"v2": {
			map[string]string{
				"memory.stat": "anon 50M\nfile 30M\nkernel 9M\nkernel_stack 1M\nsock 1M\nshmem 10M\ninactive_anon 60M\nslab_reclaimable 6M\nanon_thp 4M\n",
				"memory.max":  "128M\n", "memory.peak": "99M\n", "memory.events": "max 7\noom 2\noom_kill 1\noom_group_kill 0\n",
			},
			cgroup.Reading{Split: &agentv1.MemorySplit{AnonymousBytes: 50 * m, PageCacheBytes: 26 * m, TmpfsBytes: 10 * m, KernelBytes: new(uint64(4 * m))}, LimitBytes: 128 * m, PeakBytes: 99 * m, Kills: 1},
		},
		"v2 before 5.18, killed by the node": {
			map[string]string{
				"memory.stat": "anon 50M\nfile 0\nkernel_stack 1M\npagetables 2M\nslab_reclaimable 6M\nslab_unreclaimable 3M\n",
				"memory.max":  "max\n", "memory.events": "oom 0\noom_kill 1\n",
			},
			cgroup.Reading{Split: &agentv1.MemorySplit{AnonymousBytes: 50 * m, PageCacheBytes: 6 * m, KernelBytes: new(uint64(6 * m))}, Kills: 1, NodeRanOut: true},
		},
		"pages freed lazily": {
			map[string]string{"memory.stat": "anon 500M\nkernel 1M\nactive_anon 100M\n", "memory.events": ""},
			cgroup.Reading{Split: &agentv1.MemorySplit{AnonymousBytes: 100*m + 8*mib, PageCacheBytes: 400*m - 8*mib, KernelBytes: new(uint64(m))}},
		},
		"v1": {
			map[string]string{
				"memory.stat": "rss 1M\ntotal_cache 30M\ntotal_rss 50M\ntotal_rss_huge 2M\ntotal_shmem 10M\n", "memory.kmem.usage_in_bytes": "5M\n",
				"memory.limit_in_bytes": "9223372036854771712\n", "memory.max_usage_in_bytes": "99M\n", "memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n",
			},
			cgroup.Reading{Split: &agentv1.MemorySplit{AnonymousBytes: 50 * m, PageCacheBytes: 25 * m, TmpfsBytes: 10 * m}, PeakBytes: 99 * m, Kills: 3},
		},
	} {
		got, err := group(t, t.TempDir(), c.files).Read()
		c.want.Split.Basis = agentv1.BasisCgroup
		split := got.Split
		if got.Split = c.want.Split; err != nil || !proto.Equal(split, c.want.Split) || got != c.want {
			t.Errorf("%s: got %v and %+v: %v", name, split, got, err)
		}
	}
}

func TestAContainerIsFoundUnderEveryDriver(t *testing.T) {
	const uid, hash = "0f1e2d3c-aaaa-bbbb-cccc-0123456789ab", "0123456789abcdef0123456789abcdef"
	id := nodetest.ContainerID("app")
	for layout, found := range map[string]bool{
		"kubepods/burstable/podUID/ID":   true,
		"kubepods/podUID/crio-ID":        true,
		"kubepods/besteffort/podHASH/ID": true,
		"memory/kubepods/podUID/ID":      true,
		"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_D.slice/cri-containerd-ID.scope": true,
		"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podU_D.slice/docker-ID.scope":              true,
		"kubepods.slice/kubepods-podU_D.slice/crio-conmon-ID.scope":                                       false,
		"kubepods/podHASH/other/podUID/ID":                                                                false,
	} {
		root := t.TempDir()
		dir := filepath.Join(root, strings.NewReplacer("UID", uid, "U_D", strings.ReplaceAll(uid, "-", "_"), "HASH", hash, "ID", id).Replace(layout))
		nodetest.Must(t, os.MkdirAll(dir, 0o750))
		if strings.HasPrefix(layout, "memory/") {
			nodetest.Write(t, filepath.Join(root, "memory/memory.usage_in_bytes"), nil)
			nodetest.Must(t, os.MkdirAll(strings.Replace(dir, "/memory/", "/pids/", 1), 0o750))
		}
		tree := cgroup.NewTree(root)
		if got := tree.Container(uid, id) + tree.Container(hash, id); (string(got) == dir) != found || !found && got != "" {
			t.Errorf("%s: got %q", layout, got)
		}
	}
}

func TestAProcessHasItsOwnCgroupOnlyIfNothingElseIsInIt(t *testing.T) {
	root, files := t.TempDir(), map[string]string{"memory.stat": "anon 1\n", "memory.events": "", "cgroup.procs": "7\n9\n"}
	slice, service := group(t, root+"/a.slice", files), group(t, root+"/a.slice/b.service", files)
	if got := cgroup.OfProcess(root, "1:name=systemd:/other\n0::/a.slice/b.service\n"); !slices.Equal(got, []cgroup.Group{service, slice}) {
		t.Errorf("got %v", got)
	}
	if got := cgroup.OfProcess(root+"/a.slice/b.service", "0::/..\n"); got != nil {
		t.Errorf("outside the namespace, got %v", got)
	}
	if !service.HoldsOnly([]int{7, 9}) || service.HoldsOnly([]int{7}) || slice.HoldsOnly([]int{7, 9}) {
		t.Error("only the service holds just 7 and 9")
	}
}

func FuzzRead(f *testing.F) {
	f.Add("anon 5\nfile 1\nshmem 9\nkernel 1\nslab_reclaimable 7\n")
	f.Add("total_rss 18446744073709551615\ntotal_shmem -1\nanon")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, stat string) {
		got, _ := group(t, dir, map[string]string{"memory.stat": stat, "memory.events": stat, "memory.oom_control": stat}).Read()
		if got.Split.GetAnonymousBytes() >= 1<<62 {
			t.Errorf("a figure wrapped around: %v", got.Split)
		}
	})
}
