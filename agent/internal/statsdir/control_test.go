package statsdir_test

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"oakum.io/oakum/agent/internal/shm"
	"oakum.io/oakum/agent/internal/statsdir"
)

func TestNeitherWriterOfTheControlFileUndoesTheOther(t *testing.T) {
	switcher, path := newDir(t)
	predictor, err := statsdir.OpenOwn(path)
	must(t, err)
	defer predictor.Close()
	for i := range uint64(100) {
		on, predictions := i%2 == 0, []shm.Prediction{{SiteID: i, Lifetime: shm.LifetimeImmortal}, {SiteID: 1 << 63, Lifetime: shm.LifetimeOneSecond}}
		var writers sync.WaitGroup
		var switchErr, predictErr error
		writers.Go(func() { switchErr = switcher.SetKillSwitch(on) })
		writers.Go(func() { predictErr = predictor.SetPredictions(predictions) })
		writers.Wait()
		must(t, switchErr)
		must(t, predictErr)
		want := shm.EncodeControl(map[bool]shm.Mode{true: shm.ModeObserve}[on], predictions...)
		if got, _ := os.ReadFile(filepath.Join(path, shm.ControlFileName)); !bytes.Equal(got, want) || switcher.KillSwitchOn() != on {
			t.Fatalf("round %d: got %x, want %x", i, got, want)
		}
	}
}

func TestPredictionsAreWrittenOnlyWhenTheyChange(t *testing.T) {
	dir, path := newDir(t)
	control := filepath.Join(path, shm.ControlFileName)
	must(t, dir.SetPredictions(nil))
	if _, err := os.Stat(control); err == nil {
		t.Error("no predictions left a file")
	}
	must(t, dir.SetPredictions([]shm.Prediction{{SiteID: 1, Lifetime: 1}, {SiteID: 2, Lifetime: 2}}))
	first, err := os.Stat(control)
	must(t, err)
	must(t, dir.SetPredictions([]shm.Prediction{{SiteID: 2, Lifetime: 2}, {SiteID: 1, Lifetime: 1}}))
	if second, _ := os.Stat(control); !os.SameFile(first, second) {
		t.Error("the file was rewritten")
	}
}
