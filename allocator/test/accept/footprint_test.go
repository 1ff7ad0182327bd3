//go:build accept

package accept

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// At 30 MB/s, a peak between two samples is at most 1.5 MB higher than they show.
const samplePeriod = 50 * time.Millisecond

// A footprint is what processes cost in RAM, by the kernel's account and not the allocator's.
type footprint struct{ anonymous, shared, pageTables, spillCache size }

func (f footprint) total() size { return f.anonymous + f.shared + f.pageTables + f.spillCache }

func (f footprint) String() string {
	return fmt.Sprintf("%v (anonymous %v, shared %v, page tables %v, spill cache %v)",
		f.total(), f.anonymous, f.shared, f.pageTables, f.spillCache)
}

// footprint covers the workload and its children, which may share pages and spill files with it.
func (w *workload) footprint() footprint {
	w.t.Helper()
	f, err := w.measure()
	must(w.t, err)
	return f
}

func (w *workload) measure() (footprint, error) {
	var f footprint
	// The parent goes first: then a child that starts or ends meanwhile is never counted twice.
	family, err := w.family()
	if err != nil {
		return f, err
	}
	for _, pid := range family {
		memory, memoryErr := procNumbers(pid, "smaps_rollup", "Pss_Anon", "Pss_Shmem")
		tables, tablesErr := procNumbers(pid, "status", "VmPTE")
		if err := errors.Join(memoryErr, tablesErr); err != nil {
			if pid == w.pid {
				return f, err
			}
			continue
		}
		f.anonymous += size(memory[0] * kib)
		f.shared += size(memory[1] * kib)
		f.pageTables += size(tables[0] * kib)
	}
	// The workloads share no memory of their own, so what they have mapped is a part of this.
	f.shared = max(f.shared, mergedPageBytes(family))
	err = w.eachSpillFile(func(file *os.File, stat *syscall.Stat_t) error {
		cached, err := cachedBytes(file, stat.Size)
		f.spillCache += cached
		return err
	})
	return f, err
}

// watchPeak samples in the background. The function that it returns stops it and gives the peak.
func (w *workload) watchPeak() func() size {
	var (
		peak    footprint
		samples int
		failure error
		running sync.WaitGroup
	)
	done := make(chan struct{})
	running.Go(func() {
		for stopping := false; !stopping && failure == nil; samples++ {
			select {
			case <-done:
				stopping = true
			case <-time.After(samplePeriod):
			}
			var f footprint
			if f, failure = w.measure(); f.total() > peak.total() {
				peak = f
			}
		}
	})
	stop := sync.OnceFunc(func() { close(done); running.Wait() })
	w.t.Cleanup(stop)
	return func() size {
		w.t.Helper()
		stop()
		must(w.t, failure)
		w.t.Logf("highest of %d samples: %v", samples, peak)
		return peak.total()
	}
}

// comesDownTo waits for the footprint to fall under the level.
func (w *workload) comesDownTo(level size, limit time.Duration) {
	w.t.Helper()
	var f footprint
	took := eventually(w.t, limit, func() error {
		if f = w.footprint(); f.total() >= level {
			return fmt.Errorf("footprint is %v, which MISSES the target of under %v", f, level)
		}
		return nil
	})
	w.t.Logf("footprint after %.0f s: %v (target: under %v)", took.Seconds(), f.total(), level)
}

func (w *workload) family() ([]int, error) {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", w.pid))
	family := []int{w.pid}
	for child := range strings.FieldsSeq(string(children)) {
		pid, _ := strconv.Atoi(child)
		family = append(family, pid)
	}
	return family, err
}

// eachSpillFile visits, once each, the files in the spill directory that the family has open in any
// thread, or has mapped. None is kept open, since that would keep its pages and its disk space.
func (w *workload) eachSpillFile(visit func(*os.File, *syscall.Stat_t) error) error {
	family, err := w.family()
	if err != nil {
		return err
	}
	seen := map[uint64]bool{}
	for _, pid := range family {
		for _, link := range spillLinks(pid, w.spillDirectory) {
			file, err := os.Open(link)
			if err != nil {
				// Closed or unmapped since. Or it is a mapping, which only root can open; the
				// parent's descriptor then leads to the same file.
				continue
			}
			var stat syscall.Stat_t
			err = syscall.Fstat(int(file.Fd()), &stat)
			if err == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG && !seen[stat.Ino] {
				seen[stat.Ino] = true
				err = visit(file, &stat)
			}
			if err := errors.Join(err, file.Close()); err != nil {
				return fmt.Errorf("spill file %s: %w", link, err)
			}
		}
	}
	return nil
}

// mergedPageBytes is the size of the memory files that hold merged pages, mapped or not.
func mergedPageBytes(family []int) (total size) {
	seen := map[uint64]bool{}
	for _, pid := range family {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/fd/*", pid))
		for _, link := range descriptors {
			var stat syscall.Stat_t
			path, _ := os.Readlink(link)
			if strings.HasPrefix(path, "/memfd:oakum-images") && syscall.Stat(link, &stat) == nil && !seen[stat.Ino] {
				seen[stat.Ino] = true
				total += size(stat.Blocks * 512)
			}
		}
	}
	return total
}

func spillLinks(pid int, directory string) []string {
	var links []string
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/fd/*", pid))
	for _, link := range descriptors {
		if path, _ := os.Readlink(link); filepath.Dir(path) == directory {
			links = append(links, link)
		}
	}
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	inodes := map[string]bool{}
	for line := range strings.Lines(string(maps)) {
		// addresses, permissions, offset, device, inode, path
		if f := strings.Fields(line); len(f) > 5 && filepath.Dir(f[5]) == directory && !inodes[f[4]] {
			inodes[f[4]] = true
			links = append(links, fmt.Sprintf("/proc/%d/map_files/%s", pid, f[0]))
		}
	}
	return links
}

// cachedBytes counts a file's pages in the page cache, whether or not anyone has them mapped.
func cachedBytes(file *os.File, length int64) (size, error) {
	fd, page := int(file.Fd()), os.Getpagesize()
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil || length == 0 {
		return 0, err
	}
	// cachestat is far quicker, but needs Linux 6.5, and on overlayfs it looks at the wrong inode.
	var stat unix.Cachestat_t
	if fs.Type != unix.OVERLAYFS_SUPER_MAGIC && unix.Cachestat(uint(fd), &unix.CachestatRange{}, &stat, 0) == nil {
		return size(stat.Cache) * size(page), nil
	}
	return cachedBytesByMincore(fd, int(length))
}

func cachedBytesByMincore(fd, length int) (size, error) {
	mapping, err := unix.Mmap(fd, 0, length, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Munmap(mapping) }()
	page := os.Getpagesize()
	present := make([]byte, (length+page-1)/page)
	if _, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapping[0])),
		uintptr(length), uintptr(unsafe.Pointer(&present[0]))); errno != 0 {
		return 0, errno
	}
	var cached size
	for _, flags := range present {
		cached += size(flags&1) * size(page)
	}
	return cached, nil
}

// procNumbers reads the named "Name: number" lines of a file in /proc/PID.
func procNumbers(pid int, file string, names ...string) ([]int64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return nil, err
	}
	numbers := make([]int64, len(names))
	for i, name := range names {
		_, rest, _ := strings.Cut("\n"+string(text), "\n"+name+":")
		if _, err := fmt.Sscan(rest, &numbers[i]); err != nil {
			return nil, fmt.Errorf("no %s in /proc/%d/%s: %w", name, pid, file, err)
		}
	}
	return numbers, nil
}
