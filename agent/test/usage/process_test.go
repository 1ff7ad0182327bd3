package usage

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestARunningProcessShowsWhatItHasStoppedUsing(t *testing.T) {
	command := exec.Command(compile(t, "forgetful.cc"))
	command.Env = append(os.Environ(), "LD_PRELOAD="+nodetest.Built(t, "bin/liboakum.so"), "OAKUM_MODE=observe")
	input, err := command.StdinPipe()
	nodetest.Must(t, err)
	nodetest.Must(t, command.Start())
	t.Cleanup(func() { _, _ = input.Close(), command.Wait() })

	nodetest.Eventually(t, func() error {
		got := finish(t, oakum(t, "usage", strconv.Itoa(command.Process.Pid), "--json", "--top=1"))
		var result usage.Report
		if json.Unmarshal([]byte(got.stdout), &result) != nil || result.Source != usage.SourceSampled || len(result.Sites) != 1 {
			return fmt.Errorf("there is no sampled site: %+v", got)
		}
		worst := result.Sites[0]
		if !calls(worst, "load_and_forget") || worst.WastedBytes < 6<<20 || len(worst.Findings) == 0 || worst.Findings[0].Kind != usage.LateFree {
			return fmt.Errorf("the worst site is %+v", worst)
		}
		return nil
	})
}
