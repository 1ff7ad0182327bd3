package analyze_test

import (
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/analyze"
)

func TestARubyLineThatDropsMostOfItsObjectsWaitsForAMajorCollection(t *testing.T) {
	for name, c := range map[string]struct {
		runtime            abi.Runtime
		seconds, allocated int
		listed             bool
	}{
		"little is kept":        {abi.RuntimeRuby, 20, 10, false},
		"too much to be that":   {abi.RuntimeRuby, 60, 10, true},
		"all is kept":           {abi.RuntimeRuby, 20, 1, true},
		"with counted pointers": {abi.RuntimePython, 20, 10, true},
	} {
		snapshot := abitest.History(c.seconds, leak(mb, 0))
		snapshot.Runtime.Runtime = c.runtime
		site := &snapshot.Sites[0]
		site.Frames[0], site.AllocatedBytesTotal = abi.SourceLineBit|abi.OwnLineBit|1, uint64(c.allocated)*site.LiveBytes
		if leaks := analyze.Leaks(snapshot); (len(leaks) == 1) != c.listed {
			t.Errorf("%s: got %+v", name, leaks)
		}
	}
}
