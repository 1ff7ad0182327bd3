package usage_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/report/usage/usagetest"
)

const (
	savedHeaderBytes = 24
	rawHeaderBytes   = 16
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t testing.TB, profile *usage.Profile) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, profile.Save(&file))
	return file.Bytes()
}

func write(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "profile")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestASavedProfileOpensAsItWas(t *testing.T) {
	process := usagetest.Synthetic(300)
	process.Snapshot, process.Notes = leakingSnapshot(), []string{"a note"}
	process.Frames[0][0].Function = "not UTF-8: \xff"
	profile := usage.Build(process)
	if !slices.IsSortedFunc(profile.Sites, func(a, b usage.Site) int { return cmp.Compare(b.WastedBytes, a.WastedBytes) }) {
		t.Error("the worst sites do not come first")
	}
	opened, err := usage.Open(write(t, save(t, profile)))
	must(t, err)
	if !reflect.DeepEqual(opened, profile) {
		t.Errorf("it changed; its first site was\n%+v\nand is\n%+v", profile.Sites[0], opened.Sites[0])
	}
}

func TestABadFileGetsAnErrorThatNamesTheCause(t *testing.T) {
	process := usagetest.Synthetic(3)
	cases := map[string][][]byte{
		"it is empty":            {{}},
		"is not a usage profile": {[]byte("{\"sites\":[]}\n"), []byte("\x7fELF\x02\x01\x01\x00\x00\x00"), {0x1f, 0x8b}, abitest.Segment(leakingSnapshot())},
	}
	for _, whole := range [][]byte{save(t, usage.Build(process)), usagetest.File(process.Usage)} {
		for length := 1; length < len(whole); length += 1 + length/50 {
			cases["is truncated"] = append(cases["is truncated"], whole[:length])
		}
		newer, damaged := bytes.Clone(whole), bytes.Clone(whole)
		newer[8]++
		damaged[len(damaged)/2] ^= 1
		cases["upgrade oakum"], cases["checksum"] = append(cases["upgrade oakum"], newer), append(cases["checksum"], damaged)
	}
	path := write(t, nil)
	for want, files := range cases {
		for _, data := range files {
			must(t, os.WriteFile(path, data, 0o600))
			if _, err := usage.Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), path) {
				t.Errorf("a file of %d bytes gave %v, want %q", len(data), err, want)
			}
		}
	}

	huge := write(t, save(t, usage.Build(process)))
	must(t, os.Truncate(huge, usage.MaxFileBytes+1))
	for path, want := range map[string]string{huge: "over the limit", t.TempDir(): "is a directory", path + "-not": "no such file"} {
		if _, err := usage.Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// useFully does all that a command does with a profile.
func useFully(t *testing.T, profile *usage.Profile) {
	t.Helper()
	var table strings.Builder
	result := profile.Report(math.MaxInt)
	must(t, result.WriteTable(&table))
	must(t, report.WriteJSON(io.Discard, result))
	diff, err := usage.Compare(usage.Build(usagetest.Synthetic(2)), profile, usage.Limits{})
	must(t, err)
	must(t, diff.WriteTable(&table))
	must(t, report.WriteJSON(io.Discard, diff))
	if text := strings.ReplaceAll(table.String(), "\n", ""); report.Printable(text) != text {
		t.Fatalf("a terminal would act on %q", text)
	}
	_, err = usage.Decode(save(t, profile))
	must(t, err)
}

func TestDamageBehindAValidChecksumGivesAnErrorOrAUsableProfile(t *testing.T) {
	process := usagetest.Synthetic(4)
	saved, raw := save(t, usage.Build(process)), usagetest.File(process.Usage)
	random := rand.New(rand.NewPCG(3, 4))
	damage := func(data []byte) {
		for range 1 + random.IntN(3) {
			at := random.IntN(len(data))
			data[at] = byte(random.Uint32())
			if random.IntN(3) == 0 {
				copy(data[at&^7:], abitest.Encode([]float64{math.NaN(), math.Inf(1), -1, 1e300, 5e-324}[random.IntN(5)]))
			}
		}
	}
	opened := [2]int{}
	for range 1500 {
		data := bytes.Clone(saved)
		damage(data[savedHeaderBytes:])
		binary.LittleEndian.PutUint32(data[12:], crc32.ChecksumIEEE(data[savedHeaderBytes:]))
		if profile, err := usage.Decode(data); err == nil {
			opened[0]++
			useFully(t, profile)
		}

		data = bytes.Clone(raw)
		damage(data[rawHeaderBytes:])
		abitest.Seal(data[rawHeaderBytes:])
		if records, _, err := abi.DecodeUsageFile(data); err == nil {
			opened[1]++
			useFully(t, usage.Build(usage.Process{Usage: records}))
		}
	}
	if min(opened[0], opened[1]) < 50 {
		t.Errorf("only %v damaged files opened, so little was tried", opened)
	}
}

func TestTextFromAProcessStaysText(t *testing.T) {
	process := usagetest.Synthetic(20)
	const hostile = "<b>\x1b[2J\u202e\xff"
	process.Usage.Command = hostile
	for _, frames := range process.Frames {
		frames[0].Function, frames[0].File, frames[0].AssignedType = hostile+strings.Repeat("x", 9999), hostile, hostile
	}
	useFully(t, usage.Build(process))
}

// Each sample was written by a released version, beside its report at the time.
func TestTheSamplesOfEveryStoredFormatStillOpen(t *testing.T) {
	for _, name := range []string{"exact-v1.raw", "sampled-v1.raw", "exact-v1.saved", "sampled-v1.saved"} {
		profile, err := usage.Open(filepath.Join("testdata", name))
		must(t, err)
		var want, got struct {
			Source, Command string
			Duration        time.Duration `json:"duration_ns"`
			Sites           []struct {
				Chunks float64
				Wasted usage.Figure `json:"wasted_bytes"`
				Scores usage.Scores
			}
		}
		golden, err := os.ReadFile(filepath.Join("testdata", strings.TrimSuffix(name, filepath.Ext(name))+".json"))
		must(t, err)
		must(t, json.Unmarshal(golden, &want))
		text, err := json.Marshal(profile.Report(len(want.Sites)))
		must(t, err)
		must(t, json.Unmarshal(text, &got))
		if len(want.Sites) == 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, want %+v", name, got, want)
		}
		if named := profile.OwnFrame(&profile.Sites[0]).Function != ""; !named && filepath.Ext(name) == ".saved" {
			t.Errorf("%s has lost its names", name)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	for name, sites := range map[string]int{"10k": 10_000, "100k": 100_000} {
		process := usagetest.Synthetic(sites)
		for format, data := range map[string][]byte{"saved": save(b, usage.Build(process)), "raw": usagetest.File(process.Usage)} {
			path := write(b, data)
			b.Run(format+"-"+name, func(b *testing.B) {
				for b.Loop() {
					_, err := usage.Open(path)
					must(b, err)
				}
				b.ReportMetric(float64(len(data))/1e6, "MB")
			})
		}
	}
}
