package discover_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestTheMarkerIsNotOneOfAContainersPrograms(t *testing.T) {
	proc, id := t.TempDir(), nodetest.ContainerID("app")
	for pid, name := range map[string]string{"7": "server", "8": abi.MarkerName} {
		nodetest.Must(t, os.Mkdir(filepath.Join(proc, pid), 0o750))
		nodetest.Write(t, filepath.Join(proc, pid, "comm"), []byte(name+"\n"))
		nodetest.Write(t, filepath.Join(proc, pid, "cgroup"), []byte("0::/kubepods/pod1/"+id+"\n"))
	}
	if found, err := discover.Proc(proc).ByContainer(map[string]bool{id: true}); err != nil || !slices.Equal(found[id], []int{7}) {
		t.Errorf("got %v: %v", found, err)
	}
}
