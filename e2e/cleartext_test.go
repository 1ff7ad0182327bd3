//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// The node stands in for one machine, since only its raw disk can be searched. Bash does the leaking.
func TestClearTextOnOneMachineIsOverwritten(t *testing.T) {
	skipUnlessLongInGuest(t)
	release.install(t)
	onNode(t, `cd "/proc/`+agentPID+`/root" && cp usr/bin/oakum oakum/lib/liboakum.so /var/tmp/`)
	const (
		preloaded = "LD_PRELOAD=/var/tmp/liboakum.so"
		settings  = "OAKUM_MEMORY_TARGET=8Mi OAKUM_COMPACT=false "
	)
	leakThen := func(launcher, ending string) int {
		mark := fmt.Sprintf("%016x", rand.Uint64())
		script := fmt.Sprintf(`m=%s; printf -v line "$m$m$m$m%%8000s"; for ((i = 0; i < 6000; i++)); do kept[i]=$line; done
			sleep 3; sync; %s`, mark, ending)
		onNode(t, fmt.Sprintf(`%s bash -c '%s' & wait
			until [ -z "$(ls -l /proc/[0-9]*/fd 2>/dev/null | grep ' /var/tmp/#')" ]; do sleep 1; done`, settings+launcher, script))
		found := markersOnNodeDisk(t, strings.Repeat(mark, 4))
		t.Logf("%s, then %s: %d markers", launcher, ending, found)
		return found
	}
	control := leakThen(preloaded, "kill -KILL $$")
	if control < 1000 {
		t.Error("the search misses what a killed process leaves with nobody to overwrite it")
	}
	if leakThen("/var/tmp/oakum run --", "kill -KILL $$") != 0 {
		t.Error("oakum run left clear text after SIGKILL")
	}
	// A few spans stay, with the shell's other objects in them.
	if leakThen(preloaded, "unset kept; sleep 20; kill -KILL $$") > control/20 {
		t.Error("space was given back with clear text in it")
	}
}
