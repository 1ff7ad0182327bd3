package launch_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/cli/launch"
)

func library(t *testing.T, name string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFlagsOverrideTheEnvironmentAndTheUsersPreloadsStay(t *testing.T) {
	settings := launch.Settings{Library: library(t, "liboakum.so"), Mode: " Observe\r\n", SpillDirectory: "spill"}
	got, err := settings.Environment([]string{"LD_PRELOAD=a.so /old/liboakum.so:b.so", "OAKUM_MODE=tolerate", "OAKUM_MEMORY_TARGET=1Gi"})
	spill, _ := filepath.Abs("spill")
	want := []string{"OAKUM_MEMORY_TARGET=1Gi", "LD_PRELOAD=a.so:b.so:" + settings.Library, "OAKUM_MODE=observe", "OAKUM_SPILL_DIR=" + spill}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestReclaimQuarantineAndScansAreReadAsPeopleTypeThem(t *testing.T) {
	settings := launch.Settings{Library: library(t, "liboakum.so"), Mode: "Reclaim", Quarantine: "No\r", Scan: " REQUEST"}
	got, err := settings.Environment([]string{"OAKUM_QUARANTINE=true"})
	if want := []string{"LD_PRELOAD=" + settings.Library, "OAKUM_MODE=reclaim", "OAKUM_QUARANTINE=false", "OAKUM_SCAN=request"}; !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestSizesAreReadAsPeopleTypeThem(t *testing.T) {
	settings := launch.Settings{Library: library(t, "liboakum.so")}
	for want, spellings := range map[string][]string{
		"536870912":  {"512Mi", "512MiB", "512mi", " 512 MiB\r", "0.5Gi", "536870912", "524288Ki"},
		"512000000":  {"512M", "512MB", "512m", "512e6", "512000000B"},
		"1610612736": {"1.5Gi"},
		"512":        {"512"},
	} {
		for _, settings.MemoryTarget = range spellings {
			if got, err := settings.Environment(nil); !slices.Contains(got, "OAKUM_MEMORY_TARGET="+want) {
				t.Errorf("%q: got %q (%v)", settings.MemoryTarget, got, err)
			}
		}
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	good := library(t, "liboakum.so")
	for want, settings := range map[string]launch.Settings{
		`--mode is "reclam"`:         {Library: good, Mode: "reclam"},
		`--scan is "always"`:         {Library: good, Scan: "always"},
		`--quarantine is "ture"`:     {Library: good, Quarantine: "ture"},
		`--memory-target is "lots"`:  {Library: good, MemoryTarget: "lots"},
		`--memory-target is "-1Gi"`:  {Library: good, MemoryTarget: "-1Gi"},
		`--memory-target is "1e999"`: {Library: good, MemoryTarget: "1e999"},
		"is not at " + good + ".1":   {Library: good + ".1"},
		"has a space or a colon":     {Library: library(t, "lib oakum.so")},
	} {
		if _, err := settings.Environment(nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
