//go:build accept

package accept

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Each real program takes at least this much from malloc, and keeps it.
const healthyHeap = 96 * mib

// The spill file is made at once, and stays empty. Where ext4 has no journal, the kernel charges
// whoever makes a file for the blocks that hold its inode and the bitmaps.
const emptyFileCost = 16 * kib

// A healthyProgram gives a server's command line, and that of a client if it needs one to load it.
type healthyProgram func(t *testing.T, directory string) (server, client []string)

func healthyRedis(_ *testing.T, directory string) (server, client []string) {
	socket := filepath.Join(directory, "socket")
	return []string{"redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--loglevel", "warning"},
		[]string{"redis-benchmark", "-s", socket, "-q", "-t", "set", "-n", "150000", "-r", "100000000", "-d", "1000", "-P", "32"}
}

func healthyPython(*testing.T, string) (server, client []string) {
	return []string{"/usr/bin/python3", "-c", `
import time
table = {}
for batch in range(50):
    table.update({(batch, row): str(row).ljust(1000) for row in range(3000)})
    time.sleep(0.02)
time.sleep(600)`}, nil
}

func healthyNode(t *testing.T, _ string) (server, client []string) {
	node, err := exec.LookPath("node")
	must(t, err)
	return []string{node, "-e", `
const table = new Map();
setInterval(() => {
  for (let row = 0; row < 200 && table.size < 10000; row++) table.set(table.size, Buffer.alloc(16000, 'x'));
}, 20);
setTimeout(process.exit, 600000);`}, nil
}

func healthyPostgres(t *testing.T, directory string) (server, client []string) {
	versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(versions) == 0 {
		t.Fatal("PostgreSQL is not installed")
	}
	bin, data := slices.Max(versions), filepath.Join(directory, "data")
	if output, err := unprivileged(t, bin+"/initdb", "--no-sync", "--username", "tester", data).CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	// The open cursor holds its sorted rows.
	return []string{bin + "/postgres", "-D", data, "-k", directory, "-h", "", "-F", "--work_mem=512MB", "--shared_buffers=16MB"},
		[]string{bin + "/psql", "-qX", "--host", directory, "--username", "tester", "postgres", "--command", `
BEGIN;
DECLARE report CURSOR FOR SELECT n, repeat(md5(n::text), 25) FROM generate_series(1, 150000) n ORDER BY 2;
MOVE report;
SELECT pg_sleep(600)`}
}

func TestHealthyProgramsWithRoomAreOnlyWatched(t *testing.T) {
	t.Parallel()
	areOnlyWatched(t, map[string]healthyProgram{"Redis": healthyRedis, "Python": healthyPython}, 3*time.Second)
}

// A control: the measurement sees spilling where there is some.
func TestAHealthyProgramThatAsksForSpillingIsMoreThanWatched(t *testing.T) {
	t.Parallel()
	w := startHealthy(t, healthyPython, soonStale)
	eventually(t, patience, func() error {
		if err := w.isOnlyWatched(); !errors.Is(err, errMapped) || !errors.Is(err, errWritten) {
			return fmt.Errorf("no mapping or no write is seen: %w", err)
		}
		return nil
	})
}

// areOnlyWatched looks while each program loads its data, and for a period after that.
func areOnlyWatched(t *testing.T, programs map[string]healthyProgram, period time.Duration) {
	t.Helper()
	for name, program := range programs {
		for room, settings := range map[string][]string{"no_limit": nil, "distant_target": {memoryTarget(4 * gib)}} {
			t.Run(name+"_with_"+room, func(t *testing.T) {
				t.Parallel()
				w := startHealthy(t, program, settings...)
				watchFor := func(period time.Duration) {
					for began := time.Now(); time.Since(began) < period; time.Sleep(samplePeriod) {
						must(t, w.isOnlyWatched())
					}
				}
				eventually(t, patience, func() error {
					watchFor(time.Second)
					_, err := w.statsOfLoadedProcess()
					return err
				})
				watchFor(period)
				s, err := w.statsOfLoadedProcess()
				must(t, err)
				// A pause can be too short for the samples.
				if s.SpillState != "ready" || s.Shortage != "room" || s.Pauses != 0 {
					t.Fatalf("oakum stats gives %+v", s)
				}
				t.Logf("%v live: no spill mapping, no data written, no tracer and no helper", s.Live)
			})
		}
	}
}

// unprivileged is for programs that refuse to run as root. It ends with the test.
func unprivileged(t *testing.T, arguments ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), arguments[0], arguments[1:]...)
	cmd.Dir, cmd.Env = "/", []string{"LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	// PostgreSQL's children leave the group, and this is the signal that it passes on to them.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

func startHealthy(t *testing.T, healthy healthyProgram, settings ...string) *workload {
	t.Helper()
	directory, spillDirectory := diskDirectory(t), diskDirectory(t)
	must(t, errors.Join(os.Chmod(directory, 0o777), os.Chmod(spillDirectory, 0o777)))
	launch := func(cmd *exec.Cmd) {
		cmd.Dir, cmd.Stderr = directory, t.Output()
		must(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
	}
	serverArguments, clientArguments := healthy(t, directory)
	server := unprivileged(t, serverArguments...)
	server.Env = slices.Concat(server.Env, settings,
		[]string{"LD_PRELOAD=" + program("liboakum.so"), spillDirIsSet + spillDirectory, "PYTHONMALLOC=malloc"})
	launch(server)
	if clientArguments != nil {
		// It fails until the server is ready.
		untilServed := []string{"/bin/sh", "-c", `for try in $(seq 100); do "$@" && break; sleep 0.3; done`, "sh"}
		client := unprivileged(t, slices.Concat(untilServed, clientArguments)...)
		client.Cancel = func() error { return syscall.Kill(-client.Process.Pid, syscall.SIGKILL) }
		launch(client)
	}
	return &workload{t: t, pid: server.Process.Pid, spillDirectory: spillDirectory}
}

// statsOfLoadedProcess finds the member of the family that holds the data.
func (w *workload) statsOfLoadedProcess() (stats, error) {
	family, err := w.family()
	for _, pid := range family {
		var s stats
		if (&workload{t: w.t, pid: pid}).oakumJSON("stats", &s) == nil && s.Active && s.Live >= healthyHeap {
			return s, nil
		}
	}
	return stats{}, errors.Join(fmt.Errorf("no process has %v live under oakum", size(healthyHeap)), err)
}

var (
	errMapped  = errors.New("part of the heap is a file mapping")
	errWritten = errors.New("oakum has used the disk")
)

// isOnlyWatched asks the kernel about the workload and its children. Any of those may end meanwhile.
func (w *workload) isOnlyWatched() error {
	family, err := w.family()
	found := []error{err}
	for _, pid := range family {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		if strings.Contains(string(maps), w.spillDirectory+"/#") || strings.Contains(string(maps), "/memfd:oakum-images") {
			found = append(found, errMapped)
		}
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, thread := range threads {
			found = append(found, threadIsOnlyWatched(pid, thread.Name()))
		}
	}
	for _, file := range w.spillFiles() {
		if file.Size != 0 || file.Blocks != 0 {
			found = append(found, fmt.Errorf("%w: a spill file has %v", errWritten, size(file.Size)))
		}
	}
	return errors.Join(found...)
}

func threadIsOnlyWatched(pid int, id string) error {
	task := filepath.Join("task", id)
	if tracer, err := procNumbers(pid, task+"/status", "TracerPid"); err == nil && tracer[0] != 0 {
		return fmt.Errorf("thread %s is traced by %d", id, tracer[0])
	}
	name, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), task, "comm"))
	if !strings.HasPrefix(string(name), "oakum") {
		return nil
	}
	if id == strconv.Itoa(pid) {
		return fmt.Errorf("there is a helper process, %q", name)
	}
	if written, err := procNumbers(pid, task+"/io", "write_bytes"); err == nil && written[0] > emptyFileCost {
		return fmt.Errorf("%w: %q wrote %d bytes", errWritten, name, written[0])
	}
	return nil
}
