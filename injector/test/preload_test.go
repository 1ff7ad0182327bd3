package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestAPreloadSetByTheImageStillWorks runs what a pod runs, in order, with the real loaders, and
// compares the program's view with that of a container that was never injected.
func TestAPreloadSetByTheImageStillWorks(t *testing.T) {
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
				run("", built(t, "bin/oakum-init"), "install", libraryVolume)
				run(own, filepath.Join(libraryVolume, "oakum-init"), "inspect", link)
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
