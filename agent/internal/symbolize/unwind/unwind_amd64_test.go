package unwind

import (
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"oakum.io/oakum/agent/internal/symbolize"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// waiting runs nested.c, and copies its thread as growth.bt would.
func waiting(t *testing.T, compiler string, flags ...string) (directory, program string, thread Thread) {
	t.Helper()
	program = filepath.Join(t.TempDir(), "nested")
	if output, err := exec.Command(compiler, append(flags, "-O2", "-o", program, "testdata/nested.c")...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	child := exec.CommandContext(t.Context(), program)
	_, err := child.StdinPipe()
	must(t, err)
	must(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	pid := child.Process.Pid
	directory = fmt.Sprint("/proc/", pid)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if call, _ := os.ReadFile(directory + "/syscall"); strings.HasPrefix(string(call), "0 0x0 ") {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("the program does not read its input, but is in %q", call)
		}
	}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	must(t, unix.PtraceAttach(pid))
	defer func() { must(t, unix.PtraceDetach(pid)) }()
	_, err = unix.Wait4(pid, nil, 0, nil)
	must(t, err)
	var registers unix.PtraceRegs
	must(t, unix.PtraceGetRegs(pid, &registers))
	thread = Thread{IP: registers.Rip, SP: registers.Rsp, BP: registers.Rbp, StackAddress: registers.Rsp &^ 127, Stack: make([]byte, 4096)}
	_, _ = unix.PtracePeekData(pid, uintptr(thread.StackAddress), thread.Stack) // The stack may end sooner.
	return directory, program, thread
}

// ownFunctions unwinds, and names the frames that are in the program itself.
func ownFunctions(t *testing.T, directory, program string, thread Thread) (functions []string, guessed bool) {
	t.Helper()
	process, err := Open(directory)
	must(t, err)
	defer process.Close()
	addresses, guessed := process.Unwind(thread)
	stacks, _ := symbolize.New("/", symbolize.Options{}).Name(symbolize.Locate(process.Mappings(), [][]uint64{addresses}))
	for _, frame := range stacks[0] {
		if name, _, _ := strings.Cut(frame.Function, "."); frame.Module == program && slices.Contains([]string{"compare", "outer", "main"}, name) {
			functions = append(functions, name)
		}
	}
	return functions, guessed
}

func TestAStackIsUnwoundThroughGlibc(t *testing.T) {
	for _, flag := range []string{"-fomit-frame-pointer", "-fno-omit-frame-pointer", "-no-pie", "-static"} {
		t.Run(flag, func(t *testing.T) {
			directory, program, thread := waiting(t, "gcc", flag)
			if got, guessed := ownFunctions(t, directory, program, thread); !slices.Equal(got, []string{"compare", "outer", "main"}) || guessed {
				t.Errorf("got %v, guessed: %v", got, guessed)
			}
		})
	}
}

func TestMuslsCallerIsGuessedAndSaidToBe(t *testing.T) {
	directory, program, thread := waiting(t, "musl-gcc")
	if got, guessed := ownFunctions(t, directory, program, thread); len(got) == 0 || got[0] != "compare" || !guessed {
		t.Errorf("got %v, guessed: %v", got, guessed)
	}
}

func TestAShortCopyGivesAShortStackAndNeverAWrongOne(t *testing.T) {
	directory, _, thread := waiting(t, "gcc")
	process, err := Open(directory)
	must(t, err)
	defer process.Close()
	whole, _ := process.Unwind(thread)
	for size := len(thread.Stack) - 1; size >= 0; size -= 7 {
		thread.Stack = thread.Stack[:size]
		if got, _ := process.Unwind(thread); len(got) == 0 || len(got) > len(whole) || !slices.Equal(got, whole[:len(got)]) {
			t.Fatalf("%d bytes give %x, and all give %x", size, got, whole)
		}
	}
	if !process.Writable(thread.SP) || process.Writable(thread.IP) || process.Writable(0) {
		t.Error("only the stack is writable")
	}
}

func TestRandomDamageToATableOrAStackStillGivesTheFirstAddress(t *testing.T) {
	directory, program, thread := waiting(t, "gcc")
	object, err := elf.Open(program)
	must(t, err)
	defer object.Close()
	table := object.Section(".eh_frame")
	intact, err := os.ReadFile(program)
	must(t, err)

	// The copy's root has no libc, so the program's table is reached by guessing.
	copied := t.TempDir()
	maps, err := os.ReadFile(directory + "/maps")
	must(t, err)
	must(t, os.WriteFile(copied+"/maps", maps, 0o600))
	must(t, os.MkdirAll(filepath.Join(copied, "root", filepath.Dir(program)), 0o700))
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		file, damaged := slices.Clone(intact), thread
		damaged.Stack = slices.Clone(thread.Stack)
		for range 1 + random.IntN(8) {
			file[table.Offset+random.Uint64N(table.Size)] = byte(random.Uint32())
			damaged.Stack[random.IntN(512)] = byte(random.Uint32())
		}
		must(t, os.WriteFile(filepath.Join(copied, "root", program), file, 0o600))
		process, err := Open(copied)
		must(t, err)
		if got, _ := process.Unwind(damaged); len(got) == 0 || len(got) > maxFrames || got[0] != thread.IP {
			t.Fatalf("got %x", got)
		}
		process.Close()
	}
}

func TestATablePastTheBudgetIsNotRead(t *testing.T) {
	_, program, _ := waiting(t, "gcc")
	for budget, wantRead := range map[int]bool{16: false, maxTableBytes: true} {
		f := openFile("/", program, &budget)
		if read := len(f.functions) > 0; read != wantRead || budget < 0 {
			t.Errorf("read %d functions, which leaves %d bytes", len(f.functions), budget)
		}
		f.close()
	}
}
