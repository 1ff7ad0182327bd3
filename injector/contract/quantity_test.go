package contract

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const refused = -1

// A reading is what one text means as a size and as a duration.
type reading struct{ bytes, milliseconds int64 }

func vectors() map[string]reading {
	all := map[string]reading{"512m": {512e6, 512 * 60e3}, "1.5 M\r\n": {1.5e6, 90e3}}
	for text, bytes := range map[string]int64{
		"0": 0, "512": 512, "512B": 512, "512Mi": 512 << 20, " 512 mib\r\n": 512 << 20, "512MB": 512e6, "1.5Gi": 3 << 29, ".5Ki": 512,
		"5.k": 5000, "0.29k": 290, "129e6": 129e6, "1.29E+08": 129e6, "2\tTi": 2 << 40, "3Pi": 3 << 50, "3.95 MiB": 4141875, "007": 7,
	} {
		all[text] = reading{bytes, refused}
	}
	for text, duration := range map[string]time.Duration{
		"500ms": time.Second / 2, "0s": 0, "1d": 24 * time.Hour, "2 min": 2 * time.Minute, "1h30m": 90 * time.Minute, "1m0s": time.Minute,
		"1 Min 0.5 S": 60500 * time.Millisecond, "2 days\n": 48 * time.Hour, "1.5 hrs": 90 * time.Minute, "1e3 seconds": 1000 * time.Second,
	} {
		all[text] = reading{refused, duration.Milliseconds()}
	}
	for _, text := range []string{
		"", " ", ".", "Mi", "s", "-1", "+1", "-5s", "1,5Gi", "1,000", "1 000", "1_000", "1.2.3", "0x10", "5Mii", "5i", "5MiBB", "5 M B", "50%", "1e", "1e+",
		"1e-3", "1e999", "99999Pi", "inf", "nan", "1m30", "5s,", "1e30d", "5 months", "1:30", "PT5M", "5\u00a0Mi", strings.Repeat("9", 400),
	} {
		all[text] = reading{refused, refused}
	}
	return all
}

func readInGo(text string) reading {
	got := reading{refused, refused}
	if size, err := ParseSize(text); err == nil {
		got.bytes = int64(size)
	}
	if duration, err := ParseDuration(text); err == nil {
		got.milliseconds = duration.Milliseconds()
	}
	return got
}

func readInTheAllocator(t *testing.T, texts []string) []reading {
	const source = "../../allocator/src"
	// The test cache knows only of the files that this process looks at.
	if _, err := os.Stat(source + "/base/quantity.cc"); err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(t.TempDir(), "parse")
	compile := exec.CommandContext(t.Context(), "c++", "-std=c++20", "-I"+source, "-o", program, "testdata/parse.cc", source+"/base/quantity.cc")
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	command := exec.CommandContext(t.Context(), program)
	command.Stdin = strings.NewReader(strings.Join(texts, "\x00") + "\x00")
	output, err := command.Output()
	readings, lines := make([]reading, len(texts)), bytes.NewReader(output)
	for i := 0; i < len(texts) && err == nil; i++ {
		_, err = fmt.Fscan(lines, &readings[i].bytes, &readings[i].milliseconds)
	}
	if err != nil {
		t.Fatal(err)
	}
	return readings
}

func TestFlagsAndVariablesReadATextAlike(t *testing.T) {
	wanted := vectors()
	var texts []string
	for text := range wanted {
		texts = append(texts, text)
	}
	random := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Split("0|1|5|12|512|.|.25|e|E|+|-| | |\t|\r\n|k|M|g|T|p|i|B|ms|s|m|min|h|Hours|d|,", "|")
	for range 100_000 {
		text := fmt.Sprint(random.IntN(2000))[random.IntN(2):]
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		texts = append(texts, text)
	}
	// Products are rounded in another order, which shows past the fifteenth digit.
	alike := func(a, b int64) bool { return a == b || min(a, b) > 1e14 && math.Abs(float64(a-b)) < float64(a)*1e-14 }
	for i, theirs := range readInTheAllocator(t, texts) {
		ours := readInGo(texts[i])
		if want, known := wanted[texts[i]]; known && (ours != want || theirs != want) {
			t.Errorf("%.40q is %v in Go and %v in the allocator, want %v", texts[i], ours, theirs, want)
		}
		if theirs.milliseconds >= int64(math.MaxInt64/time.Millisecond) {
			theirs.milliseconds = refused // A time.Duration holds 292 years.
		}
		if !alike(ours.bytes, theirs.bytes) || !alike(ours.milliseconds, theirs.milliseconds) {
			t.Fatalf("%q is %v in Go and %v in the allocator", texts[i], ours, theirs)
		}
	}
}

func FuzzWhatIsReadIsPrintedAsItWasMeant(f *testing.F) {
	for text := range vectors() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil {
			again, err := ParseSize(size.String())
			if inKubernetes := resource.MustParse(size.String()); size < 0 || again != size || err != nil || inKubernetes.Value() != int64(size) {
				t.Errorf("%q is %d, printed as %s, and then %d: %v", text, int64(size), size, int64(again), err)
			}
		}
		if duration, err := ParseDuration(text); err == nil {
			if again, err := ParseDuration(duration.String()); duration < 0 || again != duration || err != nil {
				t.Errorf("%q is %s, and then %s: %v", text, duration, again, err)
			}
		}
	})
}
