//go:build accept

package accept

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestUnusableSpillDirectoryLosesNothingAndStatsNamesTheCause(t *testing.T) {
	t.Parallel()
	const leaked, room = 192 * mib, 48 * mib
	in := func(directory string) launch { return launch{}.with(spillDirIsSet + directory) }
	fullAt := func(bytes int) func(*testing.T, string) launch {
		return func(_ *testing.T, directory string) launch {
			l := in(directory)
			l.through = []string{program("full_disk"), strconv.Itoa(bytes)}
			return l
		}
	}
	for _, c := range []struct {
		name, state, words string
		mostOnDisk         size
		prepare            func(t *testing.T, directory string) launch
	}{
		{"missing", "directory_missing", "missing|not exist", 0, func(_ *testing.T, directory string) launch {
			return in(filepath.Join(directory, "nowhere"))
		}},
		{"read_only", "directory_read_only", "read.only|not writable", 0, func(t *testing.T, directory string) launch {
			must(t, os.Chmod(directory, 0o555))
			l := in(directory)
			if os.Geteuid() == 0 {
				l.user = nobody
			}
			return l
		}},
		{"in_memory", "directory_in_memory", "in.memory|memory.backed", 0, func(*testing.T, string) launch {
			return in("/dev/shm")
		}},
		{"full_from_the_start", "disk_full", "full", 0, fullAt(0)},
		{"full_half_way", "disk_full", "full", 2 * room, fullAt(room)},
		{"cap_reached", "limit_reached", "OAKUM_SPILL_LIMIT|limit.*reached|reached.*limit", room, func(_ *testing.T, directory string) launch {
			return in(directory).with("OAKUM_SPILL_LIMIT=48Mi")
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := start(t, c.prepare(t, diskDirectory(t)).with(memoryTarget(flatLevel(t, ""))))
			w.leak(leaked, leakRate)
			s := w.awaitStats(func(s stats) error {
				if s.SpillState != c.state {
					return fmt.Errorf("the spill state is %q, not %q", s.SpillState, c.state)
				}
				return nil
			})
			table, err := w.oakum("stats")
			must(t, err)
			cause := regexp.MustCompile("(?i).*(" + c.words + ").*").Find(table)
			if cause == nil {
				t.Errorf("oakum stats does not name the cause:\n%s", table)
			}
			onDisk := w.diskSpace()
			t.Logf("%q; %v on disk (target: at most %v), %v spilled", cause, onDisk, c.mostOnDisk, s.Spilled)
			// A file's extent tree takes a few blocks of its own.
			if onDisk > c.mostOnDisk+64*kib || s.Spilled > onDisk {
				t.Error("more is on disk than there is room for, or less than is said to be spilled")
			}
			if c.mostOnDisk > 0 && s.Spilled == 0 {
				t.Error("the room that there was went unused")
			}
			w.verify(leaked)
		})
	}
}

func TestSpillFilesArePrivateAndTheirSpaceComesBackAfterSIGKILL(t *testing.T) {
	t.Parallel()
	const leaked = 192 * mib
	directory := diskDirectory(t)
	must(t, os.Chmod(directory, 0o777))
	noUmask := []string{"/bin/sh", "-c", `umask 0 && exec "$@"`, "sh"}
	l, owner := launch{through: noUmask}, uint32(os.Geteuid())
	if owner == 0 {
		l.user, owner = nobody, nobody
	}
	w := start(t, l.with(spillDirIsSet+directory, memoryTarget(flatLevel(t, ""))))
	w.leak(leaked, leakRate)
	held := w.diskSpace()
	if held < leaked-headroom {
		t.Fatalf("only %v is on disk", held)
	}

	// Free space moves with everything else on the machine, so ask about these very files: the
	// kernel sends IN_DELETE_SELF when the last reference goes, which is when it frees the blocks.
	var watches []int
	must(t, w.eachSpillFile(func(file *os.File, stat *syscall.Stat_t) error {
		if stat.Mode&0o077 != 0 || stat.Uid != owner || stat.Nlink != 0 {
			t.Errorf("a spill file has mode %o, owner %d and %d names", stat.Mode&0o777, stat.Uid, stat.Nlink)
		}
		watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		must(t, err)
		t.Cleanup(func() { must(t, unix.Close(watch)) })
		watches = append(watches, watch)
		_, err = unix.InotifyAddWatch(watch, fmt.Sprintf("/proc/self/fd/%d", file.Fd()), unix.IN_DELETE_SELF)
		return err
	}))
	deleted := func(watch int) error {
		if _, err := unix.Read(watch, make([]byte, 4096)); err != nil {
			return fmt.Errorf("a spill file still exists: %w", err)
		}
		return nil
	}
	if deleted(watches[0]) == nil {
		t.Fatal("a file in use is reported as deleted, so deletion cannot be seen here")
	}

	_ = w.stop()
	for _, watch := range watches {
		eventually(t, 30*time.Second, func() error { return deleted(watch) })
	}
	if left, err := os.ReadDir(directory); err != nil || len(left) > 0 {
		t.Errorf("left in the spill directory: %v, %v", left, err)
	}
	t.Logf("the kernel freed all %v", held)
}
