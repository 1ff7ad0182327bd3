package analyze_test

import (
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

func TestTheJVMsOwnMemoryIsALeakOnlyOnceItIsLarge(t *testing.T) {
	for _, c := range []struct {
		module         string
		seconds, leaks int
	}{{"libjvm.so", 20, 0}, {"libjvm.so", 60, 1}, {"libzip.so", 20, 1}} {
		snapshot := abitest.History(c.seconds, leak(mb, 0))
		snapshot.Runtime.Runtime, snapshot.Runtime.State = abi.RuntimeJava, abi.RuntimeStateReading
		snapshot.Mappings = []abi.Mapping{{End: snapshot.Sites[0].Frames[0] + 1, Path: "/jdk/" + c.module}}
		if got := len(analyze.Leaks(snapshot)); got != c.leaks {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
