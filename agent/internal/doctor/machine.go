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
)

// What the allocator leaves free on a disk: a tenth of it, and at most this.
const mostSparedBytes = 1 << 30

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
	r.add("spill_directory", checkSpillDir(m.SpillDir))
	cgroup := readCgroup(os.DirFS("/"))
	r.add("memory_limit", cgroup.judge())
	for _, program := range m.Programs {
		r.add("program", checkProgram(program))
	}
	r.add("spill_trial", m.try(ctx, cgroup, spilling))
	r.add("scan_trial", m.try(ctx, cgroup, scanning))
	return r
}

func checkSpillDir(dir string) verdict {
	if status, err := os.Stat(dir); err != nil || !status.IsDir() {
		return Failed.because("%s is not a directory that this user can reach, so nothing will spill; create it, or set OAKUM_SPILL_DIR", dir)
	}
	var system unix.Statfs_t
	if err := unix.Statfs(dir, &system); err != nil {
		return Unchecked.because("%s: %v", dir, err)
	}
	found := judgeFileSystem(dir, &system)
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil && found.status != Failed {
		return Failed.because("%s cannot be written, so nothing will spill: %v", dir, err)
	}
	return found
}

func judgeFileSystem(dir string, system *unix.Statfs_t) verdict {
	kind, supported := map[int64]string{unix.EXT4_SUPER_MAGIC: "ext4", unix.XFS_SUPER_MAGIC: "XFS", unix.OVERLAYFS_SUPER_MAGIC: "overlayfs"}[system.Type]
	free := system.Bavail * uint64(system.Bsize)
	spared := min(system.Blocks*uint64(system.Bsize)/10, mostSparedBytes)
	switch {
	case system.Type == unix.TMPFS_MAGIC, system.Type == unix.RAMFS_MAGIC:
		return Failed.because("%s is in memory, so spilling would save nothing; set OAKUM_SPILL_DIR to a disk", dir)
	case !supported:
		return Failed.because("%s is on a file system of type %#x, and spilling needs ext4, XFS or overlayfs", dir, system.Type)
	case free <= spared:
		return Failed.because("%s has %s free, and the allocator leaves the last %s alone, so nothing will spill", dir, size(free), size(spared))
	case free-spared < scantRoomBytes:
		return Warning.because("%s is on %s, with room for only %s of leaks", dir, kind, size(free-spared))
	}
	return OK.because("%s is on %s, with room for %s of leaks", dir, kind, size(free-spared))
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
		return Warning.because("this cgroup has no memory limit, so only memory untouched for OAKUM_STALE_AFTER will spill; " +
			"set OAKUM_MEMORY_TARGET to keep up with a fast leak")
	}
	return OK.because("this cgroup's limit is %s, so the allocator will aim to keep it under %s", size(c.limitBytes), size(c.limitBytes/5*4))
}
