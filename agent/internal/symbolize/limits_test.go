package symbolize_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"oakum.io/oakum/agent/internal/symbolize"
)

// Where the fields are in the file's header, and in a section's.
const (
	sectionTableAt, sectionCountAt = 40, 60
	offsetAt, sizeAt, headerBytes  = 24, 32, 64
)

var little = binary.LittleEndian

// sectionHeader returns the part of program that describes a section.
func sectionHeader(t *testing.T, program []byte, name string) []byte {
	parsed, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		t.Fatal(err)
	}
	for i, section := range parsed.Sections {
		if section.Name == name {
			return program[int(little.Uint64(program[sectionTableAt:]))+i*headerBytes:]
		}
	}
	t.Fatalf("there is no %s", name)
	return nil
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestAHugeOrDeceitfulFileIsRefusedAtLittleCost(t *testing.T) {
	inHole := func(name string, size uint64) func(*fixture, []byte) {
		return func(f *fixture, program []byte) {
			header := sectionHeader(f.T, program, name)
			little.PutUint64(header[offsetAt:], 1<<20)
			little.PutUint64(header[sizeAt:], size)
		}
	}
	inflatingTo := func(size uint64) func(*fixture, []byte) {
		return func(f *fixture, program []byte) {
			little.PutUint64(program[little.Uint64(sectionHeader(f.T, program, ".debug_info")[offsetAt:])+8:], size)
		}
	}
	for name, c := range map[string]struct {
		flags   string
		damage  func(*fixture, []byte)
		problem string
	}{
		"a million sections": {"", func(_ *fixture, program []byte) {
			little.PutUint16(program[sectionCountAt:], 0)
			little.PutUint64(program[little.Uint64(program[sectionTableAt:])+sizeAt:], 1_000_000)
		}, "number more than 512"},
		"7 GiB of section names": {"", inHole(".shstrtab", 7<<30), "too long"},
		"7 GiB of symbols":       {"", inHole(".symtab", 7<<30), "the limit is"},
		"7 GiB of DWARF":         {"", inHole(".debug_info", 7<<30), "over the limit"},
		"a hole under the limit": {"", inHole(".debug_info", 1000<<20), "mostly zeros"},
		"a bomb":                 {"-gz", inflatingTo(1000 << 20), "would inflate"},
		"a bomb over the limit":  {"-gz", inflatingTo(1 << 40), "over the limit"},
		"less than it claims":    {"-gz", inflatingTo(1 << 20), "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.flags)
			program := f.read()
			c.damage(f, program)
			f.write(program)
			if err := os.Truncate(f.root+"/app/shop", 8<<30); err != nil {
				t.Fatal(err)
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			started := cpuTime()
			frames, problem := f.resolve(symbolize.Options{DebugInfo: true})
			spent := cpuTime() - started
			runtime.ReadMemStats(&after)
			t.Logf("%s of CPU, %d bytes", spent, after.TotalAlloc-before.TotalAlloc)
			if !strings.Contains(fmt.Sprint(problem), c.problem) || after.TotalAlloc-before.TotalAlloc > 4<<20 {
				t.Errorf("got %+v (%v)", frames, problem)
			}
		})
	}
}

func TestDWARFThatInflatesPastTheCallersLimitStillLeavesTheFunction(t *testing.T) {
	frames, problem := newFixture(t, "-gz").resolve(symbolize.Options{DebugInfo: true, MaxInflatedBytes: 100})
	if len(frames) != 1 || frames[0].Function != "shop::Checkout(long)" || !strings.Contains(fmt.Sprint(problem), "oakum symbolize") {
		t.Errorf("got %+v (%v)", frames, problem)
	}
}
