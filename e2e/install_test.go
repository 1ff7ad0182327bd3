//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"oakum.io/oakum/injector/contract"
)

func TestHelmTestPasses(t *testing.T) {
	t.Parallel()
	release.install(t)
	mustRun(t, "helm", "test", releaseName, "--namespace", releaseNamespace, "--logs", "--timeout", patience.String())
}

func TestDoctorApprovesOfTheInstalledChart(t *testing.T) {
	t.Parallel()
	release.install(t)
	t.Log(mustRun(t, "../bin/oakum", "doctor", "--cluster"))
}

func TestImagesOwnPreloadIsKept(t *testing.T) {
	t.Parallel()
	release.install(t)
	web := newNamespace(t).start(servicePod("web", "preloading"))
	maps := web.shell("cat /proc/1/maps")
	for _, library := range []string{"/app/libown.so", contract.LibraryPath} {
		if !strings.Contains(maps, library) {
			t.Errorf("%s is not loaded:\n%s", library, maps)
		}
	}
	web.leak(memoryLimit / 8)
	web.awaitReported()
}
