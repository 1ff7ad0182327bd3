package nodetest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Cgroup is what a stand-in for a cgroup v2 directory shows, since a test must not change the machine's.
type Cgroup struct{ AnonymousBytes, CacheBytes, TmpfsBytes, LimitBytes, PeakBytes, Kills uint64 }

// CgroupDir is where the systemd driver keeps a container of a burstable pod.
func CgroupDir(root, podUID, containerID string) string {
	return filepath.Join(root, "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod"+podUID+".slice", "cri-containerd-"+containerID+".scope")
}

// Show makes or changes the directory. A reader never sees half a file.
func (c Cgroup) Show(t testing.TB, dir string) {
	t.Helper()
	stat := fmt.Sprintf("anon %d\nfile %d\nkernel 0\nshmem %d\n", c.AnonymousBytes, c.CacheBytes+c.TmpfsBytes, c.TmpfsBytes)
	for i := range 48 { // The real file is this long.
		stat += fmt.Sprintf("some_other_counter_%d 123456\n", i)
	}
	for _, file := range [][2]string{
		{"memory.events", fmt.Sprintf("oom %d\noom_kill %[1]d\n", c.Kills)}, {"memory.max", fmt.Sprintln(c.LimitBytes)},
		{"memory.peak", fmt.Sprintln(c.PeakBytes)}, {"memory.stat", stat},
	} {
		Write(t, filepath.Join(dir, "draft"), []byte(file[1]))
		Must(t, os.Rename(filepath.Join(dir, "draft"), filepath.Join(dir, file[0])))
	}
	// The agent keeps this one open.
	meter, err := os.OpenFile(filepath.Join(dir, "memory.current"), os.O_WRONLY|os.O_CREATE, 0o600)
	Must(t, err)
	defer meter.Close()
	_, err = fmt.Fprintf(meter, "%020d\n", c.AnonymousBytes+c.CacheBytes+c.TmpfsBytes)
	Must(t, err)
}
