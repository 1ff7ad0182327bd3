package doctor

import (
	"context"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
)

const scantRoomBytes = 1 << 30

// Machine is what to check on this machine.
type Machine struct {
	SpillDir string
	Library  string // empty to look where `oakum run` does
	Programs []string
}

// Check runs every check, a short leak under the allocator included.
func (m Machine) Check(ctx context.Context) Report {
	var r Report
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only on a bad pointer.
	r.add("kernel", judgeKernel(unix.ByteSliceToString(name.Release[:])))
	r.add("architecture", judgeArchitecture(runtime.GOARCH))
	cgroup := readCgroup(os.DirFS("/"))
	var spill trial
	spilled := m.try(ctx, cgroup, spilling, &spill)
	r.add("spill_directory", checkSpillDir(m.SpillDir, spill.totals))
	r.add("memory_limit", cgroup.judge())
	for _, program := range m.Programs {
		r.add("program", checkProgram(program))
	}
	r.add("spill_trial", spilled)
	r.add("scan_trial", m.try(ctx, cgroup, scanning, new(trial)))
	return r
}

// checkSpillDir has no list of file systems. It goes by what the allocator found in the trial, so the two agree.
func checkSpillDir(dir string, found *abi.Totals) verdict {
	var system unix.Statfs_t
	switch err := unix.Statfs(dir+"/.", &system); {
	case err != nil:
		return Failed.because("%s is not a directory that this user can reach, so nothing will spill; create it, or set OAKUM_SPILL_DIR", dir)
	case found == nil:
		return Unchecked.because("only the allocator can tell whether it can spill to %s, and the trial did not get that far", dir)
	case cannotSpill(found):
		return Failed.because("nothing will spill to %s: %s", dir, report.SpillCause(found))
	}
	room := min(found.SpillDiskRoomBytes+found.SpillFileBytes, found.SpillLimitBytes)
	if room < scantRoomBytes {
		return Warning.because("%s has room for only %s of leaks", dir, size(room))
	}
	return OK.because("%s has room for %s of leaks", dir, size(room))
}

// cgroupMemory is zero where there is no limit.
type cgroupMemory struct{ limitBytes, anonymousBytes uint64 }

// readCgroup finds the nearest limit, as the allocator does.
func readCgroup(root fs.FS) cgroupMemory {
	const unlimited = 1 << 60 // cgroup v1 says so with a huge number, and v2 with "max"
	read := func(name string) string {
		content, _ := fs.ReadFile(root, name)
		return strings.TrimSpace(string(content))
	}
	for line := range strings.SplitSeq(read("proc/self/cgroup"), "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) != 3 || (fields[1] != "" && fields[1] != "memory") {
			continue
		}
		mount, limitFile, anonymousKey := "sys/fs/cgroup", "memory.max", "\nanon "
		if fields[1] == "memory" {
			mount, limitFile, anonymousKey = "sys/fs/cgroup/memory", "memory.limit_in_bytes", "\ntotal_rss "
		}
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			if limit, err := strconv.ParseUint(read(path.Join(mount, group, limitFile)), 10, 64); err == nil && limit < unlimited {
				_, rest, _ := strings.Cut("\n"+read(path.Join(mount, group, "memory.stat")), anonymousKey)
				number, _, _ := strings.Cut(rest, "\n")
				anonymous, _ := strconv.ParseUint(number, 10, 64)
				return cgroupMemory{limit, anonymous}
			}
			if group == "/" {
				break
			}
		}
	}
	return cgroupMemory{}
}

func (c cgroupMemory) judge() verdict {
	if c.limitBytes == 0 {
		return Warning.because("this cgroup has no memory limit, so a leak can grow until the machine itself runs out; " +
			"set OAKUM_MEMORY_TARGET to stop it")
	}
	return OK.because("this cgroup's limit is %s, so the allocator will aim to keep it under %s if OAKUM_SPILL_DIR is set",
		size(c.limitBytes), size(c.limitBytes/5*4))
}
