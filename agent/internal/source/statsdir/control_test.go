package statsdir_test

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/statsdir"
)

func TestNeitherWriterOfTheControlFileUndoesTheOther(t *testing.T) {
	switcher, path := newDir(t)
	predictor, err := statsdir.OpenOwn(path)
	must(t, err)
	defer predictor.Close()
	for i := range uint64(100) {
		on, predictions := i%2 == 0, []abi.Prediction{{SiteID: i, Lifetime: abi.LifetimeImmortal}, {SiteID: 1 << 63, Lifetime: abi.LifetimeOneSecond}}
		var writers sync.WaitGroup
		var switchErr, predictErr error
		writers.Go(func() { switchErr = switcher.SetKillSwitch(on) })
		writers.Go(func() { predictErr = predictor.SetPredictions(predictions) })
		writers.Wait()
		must(t, switchErr)
		must(t, predictErr)
		want := abi.EncodeControl(map[bool]abi.Mode{true: abi.ModeObserve}[on], predictions...)
		if got, _ := os.ReadFile(filepath.Join(path, abi.ControlFileName)); !bytes.Equal(got, want) || switcher.KillSwitchOn() != on {
			t.Fatalf("round %d: got %x, want %x", i, got, want)
		}
	}
}

func TestPredictionsAreWrittenOnlyWhenTheyChange(t *testing.T) {
	dir, path := newDir(t)
	control := filepath.Join(path, abi.ControlFileName)
	must(t, dir.SetPredictions(nil))
	if _, err := os.Stat(control); err == nil {
		t.Error("no predictions left a file")
	}
	must(t, dir.SetPredictions([]abi.Prediction{{SiteID: 1, Lifetime: 1}, {SiteID: 2, Lifetime: 2}}))
	first, err := os.Stat(control)
	must(t, err)
	must(t, dir.SetPredictions([]abi.Prediction{{SiteID: 2, Lifetime: 2}, {SiteID: 1, Lifetime: 1}}))
	if second, _ := os.Stat(control); !os.SameFile(first, second) {
		t.Error("the file was rewritten")
	}
}
