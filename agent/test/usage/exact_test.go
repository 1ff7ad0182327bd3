package usage

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/test/nodetest"
)

const (
	clang   = "clang-14"
	anyUses = -1 // ANY in expect.h
)

// A toolchain is a compiler and its flags, with those of `oakum cflags` to come first.
type toolchain string

// build compiles a file of programs/exact and links it in a step of its own.
func (tools toolchain) build(t *testing.T, source string, more ...string) string {
	t.Helper()
	for _, input := range []string{"bin/liboakum-exact.so", "bin/exact/gcc.specs", "bin/exact/prelude.h", "bin/exact/inline_hooks.h",
		"agent/test/usage/programs/exact/expect.h", "agent/test/usage/programs/exact/" + source} {
		nodetest.Built(t, input) // so that go test's cache depends on it
	}
	words := strings.Fields(string(tools))
	if strings.HasSuffix(source, ".cc") {
		words[0] = strings.NewReplacer("gcc", "g++", "clang", "clang++").Replace(words[0])
		words = append(words, "-std=c++17")
	}
	flags := slices.Concat(strings.Fields(succeed(t, oakum(t, "cflags"))), words[1:], []string{"-pthread", "-Wall", "-Werror"})
	program := filepath.Join(t.TempDir(), strings.TrimSuffix(source, filepath.Ext(source)))
	for _, step := range [][]string{{"-c", "programs/exact/" + source, "-o", program + ".o"}, append([]string{program + ".o", "-o", program}, more...)} {
		if got := finish(t, exec.Command(words[0], slices.Concat(flags, step)...)); got != (outcome{}) {
			t.Fatalf("%s %v: %+v", tools, step, got)
		}
	}
	return program
}

// runExactly returns what a program printed, and the path of its profile.
func runExactly(t *testing.T, command *exec.Cmd) (output, file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "raw.usage")
	command.Env = append(command.Environ(), "OAKUM_USAGE_FILE="+file)
	got := finish(t, command)
	if got.status != 0 || got.stderr != "" {
		t.Fatalf("%v: %+v", command, got)
	}
	return got.stdout, file
}

func readRaw(t *testing.T, file string) *abi.Usage {
	t.Helper()
	data, err := os.ReadFile(file)
	nodetest.Must(t, err)
	records, _, err := abi.DecodeUsageFile(data)
	nodetest.Must(t, err)
	return records
}

func chunkOf(t *testing.T, records *abi.Usage, bytes uint64) abi.UsageChunk {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(records.Chunks), func(c abi.UsageChunk) bool { return c.Bytes != bytes })
	if len(found) != 1 {
		t.Fatalf("the chunks of %d bytes are %+v", bytes, found)
	}
	return found[0]
}

type chunkFacts struct {
	state         string
	reads, writes int64
	start, end    uint64
}

func factsOf(c abi.UsageChunk) chunkFacts {
	facts := chunkFacts{"private", int64(c.Reads), int64(c.Writes), c.TouchedStart, c.TouchedEnd}
	switch known := c.Flags & (allKnown | abi.ChunkCountsKnown); {
	case known == 0:
		return chunkFacts{state: "unknown"}
	case known != allKnown|abi.ChunkCountsKnown,
		(c.Flags&abi.ChunkRead != 0) != (c.Reads > 0), (c.Flags&abi.ChunkWritten != 0) != (c.Writes > 0):
		facts.state = fmt.Sprintf("flagged %#x", c.Flags)
	case c.Flags&abi.ChunkShared != 0:
		facts.state = "shared"
	}
	return facts
}

// checkExpectations holds a profile to the lines that expect.h printed.
func checkExpectations(t *testing.T, output, file string) {
	t.Helper()
	records := readRaw(t, file)
	if output == "" || records.Summary.DroppedChunks > 0 {
		t.Fatalf("the program expects %q of %+v", output, records.Summary)
	}
	for line := range strings.Lines(output) {
		var number, bytes uint64
		var want chunkFacts
		_, err := fmt.Sscan(line, &number, &bytes, &want.state, &want.reads, &want.writes, &want.start, &want.end)
		nodetest.Must(t, err)
		got := factsOf(chunkOf(t, records, bytes))
		if want.reads == anyUses {
			want.reads = max(got.reads, 1)
		}
		if want.writes == anyUses {
			want.writes = max(got.writes, 1)
		}
		if got != want {
			t.Errorf("line %d: got %+v, want %+v", number, got, want)
		}
	}
}

func withEach(t *testing.T, toolchains []toolchain, test func(*testing.T, toolchain)) {
	for _, tools := range toolchains {
		t.Run(string(tools), func(t *testing.T) {
			t.Parallel()
			test(t, tools)
		})
	}
}

func checkProgram(t *testing.T, source string, toolchains ...toolchain) {
	withEach(t, toolchains, func(t *testing.T, tools toolchain) {
		output, file := runExactly(t, exec.Command(tools.build(t, source)))
		checkExpectations(t, output, file)
	})
}

func TestEachChunkGetsItsReadsWritesRangeAndThreads(t *testing.T) {
	toolchains := []toolchain{"gcc -O2", "gcc -O0 -fno-pie -no-pie", "gcc -O2 -flto", clang + " -O2"}
	if runtime.GOARCH == "amd64" {
		toolchains = append(toolchains, "gcc -O2 -masm=intel") // which calls the hooks that are otherwise in line
	}
	checkProgram(t, "accesses.c", toolchains...)
}

func TestLibcsMemoryStringAndIOCallsAreCovered(t *testing.T) {
	checkProgram(t, "calls.c", "gcc -O2", "gcc -O2 -D_FORTIFY_SOURCE=2", "gcc -Os -D_FILE_OFFSET_BITS=64", clang+" -O2")
}

func TestNewExceptionsAndContainersWork(t *testing.T) {
	checkProgram(t, "language.cc", "gcc -O2", clang+" -O2")
}

func TestSharedLibrariesAreSeenOrElseNotJudged(t *testing.T) {
	withEach(t, []toolchain{"gcc -O2", "gcc -O2 -fno-plt", clang + " -O2"}, func(t *testing.T, tools toolchain) {
		library := func(kind string) string {
			return (tools + toolchain(" -fPIC -DKIND="+kind)).build(t, "library.c", "-shared")
		}
		plain := filepath.Join(t.TempDir(), "libplain.so")
		succeed(t, exec.Command("gcc", "-O2", "-shared", "-fPIC", "-DKIND=plain", "programs/exact/library.c", "-o", plain))
		output, file := runExactly(t, exec.Command(tools.build(t, "libraries.c", library("hooked"), plain), library("plugin")))
		checkExpectations(t, output, file)
		if table := succeed(t, oakum(t, "usage", file)); !strings.Contains(table, "its waste is not known") {
			t.Errorf("the report does not say what it could not see:\n%s", table)
		}
	})
}

func TestTheAllocatorStandsAsideForATestBuild(t *testing.T) {
	t.Parallel()
	command := exec.Command(toolchain("gcc -O2").build(t, "accesses.c"))
	file := filepath.Join(t.TempDir(), "raw.usage")
	command.Env = append(os.Environ(), "LD_PRELOAD="+nodetest.Built(t, "bin/liboakum.so"), "OAKUM_USAGE_FILE="+file)
	checkExpectations(t, succeed(t, command), file)
}
