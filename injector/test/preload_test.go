package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const podFiles = "build/image-root/oakum/lib"

// TestAPreloadSetByTheImageStillWorks runs what a pod runs, in order, with the real loaders, and
// compares the program's view with that of a container that was never injected.
func TestAPreloadSetByTheImageStillWorks(t *testing.T) {
	files := built(t, podFiles)
	for libc, compiler := range map[string]string{"glibc": "gcc", "musl": "musl-gcc"} {
		t.Run(libc, func(t *testing.T) {
			image, libraryVolume := t.TempDir(), t.TempDir()
			program, script := filepath.Join(image, "report"), filepath.Join(image, "entrypoint")
			output(t, exec.Command(compiler, "-o", program, "testdata/report.c", "-ldl"))
			for _, library := range []string{"libusers.so", "libmore.so"} {
				output(t, exec.Command(compiler, "-shared", "-fPIC", "-o", filepath.Join(image, library), "testdata/users_library.c"))
			}
			must(t, os.WriteFile(script, []byte("#!"+program+" --option\n"), 0o755))

			link := filepath.Join(t.TempDir(), "app", "liboakum.so")
			run := func(preload string, command ...string) string {
				cmd := exec.Command(command[0], command[1:]...)
				cmd.Env = []string{"LD_PRELOAD=" + preload, "LD_LIBRARY_PATH=" + image}
				return output(t, cmd)
			}
			// Each round finds the last one's files, as init containers do after a node restarts.
			for _, own := range []string{"libusers.so", "", image + "/libusers.so libmore.so"} {
				run("", filepath.Join(files, "oakum-init"), "install", files, libraryVolume)
				run(own, filepath.Join(libraryVolume, "oakum-init"), "inspect", libraryVolume, link)
				for _, command := range [][]string{{program, "", "two words"}, {script, script}} {
					want := strings.Replace(run(own, command...), "oakum=0", "oakum=1", 1)
					if got := run(link, command...); got != want || strings.Contains(got, "interposed=1") != (own != "") {
						t.Errorf("with LD_PRELOAD=%q, %q printed\n%swant\n%s", own, command, got, want)
					}
				}
			}
		})
	}
}

func TestOneInspectorGivesEachContainerItsOwnPreload(t *testing.T) {
	volume := t.TempDir()
	link := func(container string) string { return filepath.Join(volume, container, "liboakum.so") }
	inspect := exec.Command(built(t, podFiles+"/oakum-init"), "inspect", "/lib", link("a"), link("b"), link("c"), link("d"))
	inspect.Env = []string{"CONTAINER_1_LD_PRELOAD=b.so  c.so", "LD_PRELOAD=image.so", "CONTAINER_2_LD_PRELOAD=", "CONTAINER_3_LD_PRELOAD=" + link("d")}
	output(t, inspect)
	for container, want := range map[string]string{
		"a": "/lib/liboakum-restore.so image.so:/lib/liboakum.so", "b": "/lib/liboakum-restore.so b.so:c.so:/lib/liboakum.so",
		"c": "/lib/liboakum.so ", "d": "/lib/liboakum.so ",
	} {
		target, _ := os.Readlink(link(container))
		if list, _ := os.ReadFile(link(container) + ".list"); target+" "+string(list) != want {
			t.Errorf("%s has %s and the list %q, want %s", container, target, list, want)
		}
	}
}

func TestAFailedInstallSaysWhichFile(t *testing.T) {
	text, err := exec.Command(built(t, podFiles+"/oakum-init"), "install", t.TempDir(), t.TempDir()).CombinedOutput()
	if err == nil || !strings.Contains(string(text), "liboakum.so: errno 2") {
		t.Errorf("got %v: %s", err, text)
	}
}

// A pod pays for them in memory.
func TestThePodsFilesTakeUnderAMebibyte(t *testing.T) {
	entries, err := os.ReadDir(built(t, podFiles))
	must(t, err)
	var total int64
	for _, entry := range entries {
		info, err := entry.Info()
		must(t, err)
		total += info.Size()
	}
	if total >= 1<<20 {
		t.Errorf("they take %d bytes", total)
	}
}
