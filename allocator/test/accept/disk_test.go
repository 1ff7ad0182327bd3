//go:build accept

package accept

import (
	"os"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// spillFiles describes the workload's spill files.
func (w *workload) spillFiles() []syscall.Stat_t {
	w.t.Helper()
	var files []syscall.Stat_t
	must(w.t, w.eachSpillFile(func(_ *os.File, stat *syscall.Stat_t) error {
		files = append(files, *stat)
		return nil
	}))
	return files
}

func (w *workload) diskSpace() size {
	w.t.Helper()
	var held size
	for _, file := range w.spillFiles() {
		held += size(file.Blocks * 512)
	}
	return held
}

// written is all that the workload has sent, or is bound to send, to any disk.
func (w *workload) written() size {
	w.t.Helper()
	written, err := procNumbers(w.pid, "io", "write_bytes")
	must(w.t, err)
	return size(written[0])
}

// writtenDuring counts the disk writes that the workload causes in a period. The kernel counts a
// page when it turns dirty, so a page that stays dirty would hide. The spill files are therefore
// flushed first, as the kernel would do sooner or later.
func (w *workload) writtenDuring(period time.Duration) size {
	w.t.Helper()
	must(w.t, w.eachSpillFile(func(file *os.File, _ *syscall.Stat_t) error { return file.Sync() }))
	before := w.written()
	time.Sleep(period)
	return w.written() - before
}

// majorFaults counts those of the workload's main thread, which leaves out the allocator's threads.
func (w *workload) majorFaults() uint {
	w.t.Helper()
	thread, err := procfs.NewProc(w.pid)
	must(w.t, err)
	thread, err = thread.Thread(w.pid)
	must(w.t, err)
	stat, err := thread.Stat()
	must(w.t, err)
	return stat.MajFlt
}
