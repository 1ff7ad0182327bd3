package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/analyze/lifetime"
	"oakum.io/oakum/agent/internal/export/pprof"
	"oakum.io/oakum/agent/internal/source/discover"
	"oakum.io/oakum/agent/internal/symbolize"
	"oakum.io/oakum/agent/test/nodetest"
)

// modelOfService says 1000 s, which no site of a short test can be measured as.
func modelOfService(t *testing.T) []byte {
	var examples lifetime.Examples
	site := lifetime.Site{Frames: []symbolize.Frame{{Function: "keep"}, {Function: "main"}, {Function: "__libc_start_main"}, {Function: "_start"}}}
	must(t, examples.Add(lifetime.Measurement{Site: site, Class: abi.LifetimeThousandSeconds}))
	trained, err := lifetime.Train(&examples, lifetime.Options{Epochs: lifetime.DefaultEpochs})
	must(t, err)
	return trained.Model.Encode()
}

func TestARealProcessGetsPredictionsFromALateModelAndStillObeysTheKillSwitch(t *testing.T) {
	t.Parallel()
	pod, dir := podOf(t, "app")
	proc, model, pods := t.TempDir(), filepath.Join(t.TempDir(), "model"), given(pod)
	agent := startAgent(t, Config{Pods: pods, Proc: discover.Proc(proc), ModelPath: model})
	agent.await(t, "oakum_agent_model_loaded", 0)
	nodetest.Write(t, model, modelOfService(t))
	agent.await(t, "oakum_agent_model_loaded", 1)

	service := nodetest.StartService(t, nodetest.UnderAllocator(t, dir), nodetest.CompileService(t))
	nodetest.PlaceInContainer(t, proc, service.PID, pod.Containers[0].ID)
	service.Do(t, "grow")
	service.Do(t, "blip")
	nodetest.Eventually(t, func() error {
		file, err := agent.source.Profile(t.Context(), appKey, false)
		sites, _ := pprof.ReadSurvey(file)
		if !slices.ContainsFunc(sites, func(site pprof.SurveyedSite) bool { return site.Predicted == abi.LifetimeThousandSeconds }) {
			return errors.Join(errors.New("the process has no prediction"), err)
		}
		return nil
	})
	agent.awaitAbove(t, "oakum_agent_predictions_total", 0)
	lean, err := agent.source.(source).ProfileWithoutLifetimes(t.Context(), appKey)
	must(t, err)
	if sites, err := pprof.ReadSurvey(lean); len(sites) > 0 || err != nil {
		t.Errorf("a collector's profile has %v, %v", sites, err)
	}

	pods.set(withKillSwitch(pod, discover.On))
	agent.await(t, `oakum_processes mode="observe"`, 1)
	control, err := os.ReadFile(filepath.Join(dir, abi.ControlFileName))
	must(t, err)
	if _, predictions := abi.DecodeControl(control); len(predictions) == 0 {
		t.Error("the kill switch erased the predictions")
	}
}
