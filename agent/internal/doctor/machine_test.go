package doctor

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/test/nodetest"
)

var must = nodetest.Must

func expect(t *testing.T, subject string, got verdict, status Status, words string) {
	t.Helper()
	if got.status != status || !strings.Contains(got.message, words) {
		t.Errorf("%s: got %s %q, want %s with %q", subject, got.status, got.message, status, words)
	}
}

func (r Report) find(name string) verdict {
	if i := slices.IndexFunc(r.Checks, func(check Check) bool { return check.Name == name }); i >= 0 {
		return verdict{r.Checks[i].Status, r.Checks[i].Message}
	}
	return verdict{}
}

func TestKernelsAreJudgedByNumberNotByText(t *testing.T) {
	for version, status := range map[string]Status{
		"4.18.0-553.el8.x86_64": Failed, "5.8.18": Failed, "5.9.0": Warning, "5.10.230-223.amzn2": Warning, "5.13": Warning,
		"5.14.0-427.el9": OK, "6.1.0-28-cloud-amd64": OK, "10.0.1": OK, "": Unchecked, "six": Unchecked,
	} {
		expect(t, version, judgeKernel(version), status, version)
	}
}

func TestASpillDirectoryMustBeADiskWithRoom(t *testing.T) {
	disk := func(limitMiB, roomMiB uint64) verdict {
		return checkSpillDir("/", &abi.Totals{SpillLimitBytes: limitMiB << 20, SpillDiskRoomBytes: roomMiB << 20})
	}
	expect(t, "roomy", disk(16<<10, 10<<10), OK, "room for 10.0 GiB")
	expect(t, "small", disk(500, 1800), Warning, "only 500 MiB")
	expect(t, "nearly full", disk(16<<10, 0), Warning, "only 0 MiB")
	expect(t, "full", checkSpillDir("/", &abi.Totals{SpillState: abi.SpillStateDiskFull}), Failed, "nothing will spill")
	expect(t, "overlayfs on XFS", checkSpillDir("/", &abi.Totals{SpillState: abi.SpillStateFileSystemUnsupported}), Failed, "use ext4")
	expect(t, "no trial", checkSpillDir("/", nil), Unchecked, "only the allocator")
	expect(t, "missing", checkSpillDir(filepath.Join(t.TempDir(), "missing"), nil), Failed, "create it")
	expect(t, "a file", checkSpillDir("machine.go", nil), Failed, "not a directory")
}

func TestTheSpillDirectoryFailsWhereTheAllocatorDoes(t *testing.T) {
	t.Parallel()
	for dir, words := range map[string]string{"/dev/shm": "tmpfs", "/proc": "nothing will spill"} {
		machine, spill := Machine{SpillDir: dir, Library: nodetest.Built(t, "bin/liboakum.so")}, new(trial)
		expect(t, dir, machine.try(t.Context(), cgroupMemory{}, spilling, spill), Failed, "cannot spill")
		expect(t, dir, checkSpillDir(dir, spill.totals), Failed, words)
	}
}

func TestTheNearestCgroupLimitIsFoundInBothVersions(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  cgroupMemory
	}{
		"v2, on a parent": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n",
			"sys/fs/cgroup/a/memory.max": "1000\n", "sys/fs/cgroup/a/memory.stat": "anon 7\ninactive_anon 9\n",
		}, cgroupMemory{1000, 7}},
		"v1, in a container": {map[string]string{
			"proc/self/cgroup":                           "5:cpu:/x\n4:memory:/docker/x\n0::/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "2000\n", "sys/fs/cgroup/memory/memory.stat": "rss 1\ntotal_rss 8\n",
		}, cgroupMemory{2000, 8}},
		"v1, unlimited": {map[string]string{
			"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, cgroupMemory{}},
		"no cgroups": {},
	} {
		root := fstest.MapFS{}
		for path, content := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(content)}
		}
		if got := readCgroup(root); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestProgramsThatTheAllocatorCannotCoverAreNamed(t *testing.T) {
	dir := t.TempDir()
	executable := func(name, content string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
		return filepath.Join(dir, name)
	}
	dynamic, static := nodetest.CompileService(t), nodetest.CompileService(t, "-static")
	content, err := os.ReadFile(dynamic)
	must(t, err)
	setuid := executable("setuid", string(content))
	must(t, os.Chmod(setuid, 0o700|os.ModeSetuid))
	otherAllocator := nodetest.CompileService(t, "-shared", "-fPIC", "-DOWN_MALLOC", "-Wl,--defsym=sdallocx=free")
	must(t, unix.Mkfifo(filepath.Join(dir, "fifo"), 0o700))

	for _, c := range []struct {
		program string
		status  Status
		words   string
	}{
		{dynamic, OK, "will load the allocator"},
		{executable("python3.12", string(content)), OK, "Seen: the Python line"},
		{executable("python3.8", string(content)), Warning, "native frames only"},
		{executable("node", string(content)), OK, "Not seen: stale or unreachable bytes in the JavaScript heap"},
		{executable("java", string(content)), OK, "direct buffers"},
		{static, Failed, "statically linked"},
		{"/proc/self/exe", Warning, "reads its heap and goroutines"},
		{setuid, Failed, "setuid"},
		{nodetest.CompileService(t, "-DOWN_MALLOC"), Failed, "its own malloc"},
		{nodetest.CompileService(t, otherAllocator), OK, "will load the allocator"},
		{nodetest.CompileService(t, "-Dpause=sdallocx", otherAllocator), Failed, "another allocator's sdallocx"},
		{executable("script", "#!"+dynamic+" -x\n"), OK, "is a script"},
		{executable("env-script", "#!/usr/bin/env -S A=b "+static+"\n"), Failed, "statically linked"},
		{executable("crlf", "#!/bin/sh\r\n"), Failed, "CRLF"},
		{executable("loop", "#!"+filepath.Join(dir, "loop")+"\n"), Failed, "nested too deeply"},
		{executable("empty", ""), Failed, "neither"},
		{executable("cut", string(content[:100])), Failed, "damaged"},
		{executable("foreign", string(content[:18])+"\xf3"+string(content[19:])), Failed, "EM_RISCV"},
		{filepath.Join(dir, "fifo"), Failed, "not a regular file"},
		{filepath.Join(dir, "missing"), Failed, "no such file"},
	} {
		expect(t, c.program, checkProgram(c.program), c.status, c.words)
	}
}

func TestTheTrialsSpillAndScanForReal(t *testing.T) {
	t.Parallel()
	// /tmp is often in memory.
	report := Machine{SpillDir: "/var/tmp", Library: nodetest.Built(t, "bin/liboakum.so")}.Check(t.Context())
	if got := report.find("spill_directory"); !strings.Contains(got.message, "has room for") {
		t.Errorf("got %v", got)
	}
	expect(t, "trial", report.find("spill_trial"), OK, "came back intact")
	if runtime.GOARCH == "amd64" {
		expect(t, "scan", report.find("scan_trial"), OK, "leaks can be proven")
	} else {
		expect(t, "scan", report.find("scan_trial"), Warning, "not x86-64")
	}
}

func TestTheTrialFailsWithTheCause(t *testing.T) {
	t.Parallel()
	library, other := nodetest.Built(t, "bin/liboakum.so"), filepath.Join(t.TempDir(), "liboakum.so")
	nodetest.Write(t, other, []byte("not a library"))
	try := func(m Machine, cgroup cgroupMemory) verdict { return m.try(t.Context(), cgroup, spilling, new(trial)) }
	expect(t, "tmpfs", try(Machine{SpillDir: "/dev/shm", Library: library}, cgroupMemory{}), Failed, "directory in memory")
	expect(t, "bad library", try(Machine{SpillDir: "/var/tmp", Library: other}, cgroupMemory{}), Failed, "did not load")
	expect(t, "no library", try(Machine{SpillDir: "/var/tmp", Library: other + ".gone"}, cgroupMemory{}), Failed, "--library")
	expect(t, "tight cgroup", try(Machine{SpillDir: "/var/tmp", Library: library}, cgroupMemory{128 << 20, 64 << 20}), Unchecked, "killed")
}

func TestAReportHasItsWorstStatusAndPrintsTextAsText(t *testing.T) {
	var report Report
	report.add("a", Warning.because("%s", "x\x1b[2J\nok\tforged"))
	report.add("b", Failed.because("b"))
	report.add("c", OK.because("c"))
	var out strings.Builder
	must(t, report.WriteText(&out))
	if report.Status != Failed || strings.Count(out.String(), "\n") != 3 || strings.Contains(out.String(), "\x1b") {
		t.Errorf("got %s and %q", report.Status, out.String())
	}
}

func TestDoctorKnowsTheSameOtherAllocatorsAsTheLibrary(t *testing.T) {
	source, err := os.ReadFile("../../../allocator/src/entry/startup.cc")
	must(t, err)
	_, list, _ := strings.Cut(string(source), "any_module_imports(")
	list, _, _ = strings.Cut(list, ")")
	if library := strings.Fields(strings.ReplaceAll(list, `"`, "")); !slices.Equal(library, otherAllocatorCalls) {
		t.Errorf("the library has %v, and doctor %v", library, otherAllocatorCalls)
	}
}
