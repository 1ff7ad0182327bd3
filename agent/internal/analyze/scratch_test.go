package analyze_test

import (
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

func TestARuntimesOwnMemoryIsALeakOnlyOnceItIsLarge(t *testing.T) {
	for _, c := range []struct {
		runtime        abi.Runtime
		module         string
		seconds, leaks int
	}{
		{abi.RuntimeJava, "libjvm.so", 20, 0}, {abi.RuntimeJava, "libjvm.so", 60, 1}, {abi.RuntimeJava, "libzip.so", 20, 1},
		{abi.RuntimeJavascript, "node", 20, 0}, {abi.RuntimeJavascript, "libnode.so.108", 20, 0}, {abi.RuntimeJavascript, "addon.node", 20, 1},
	} {
		snapshot := abitest.History(c.seconds, leak(mb, 0))
		snapshot.Runtime.Runtime, snapshot.Runtime.State = c.runtime, abi.RuntimeStateReading
		snapshot.Mappings = []abi.Mapping{{End: snapshot.Sites[0].Frames[0] + 1, Path: "/lib/" + c.module}}
		if got := len(analyze.Leaks(snapshot)); got != c.leaks {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
