package doctor

import (
	"fmt"
	"slices"
)

// A release is the first two numbers of a version.
type release [2]int

var (
	oldestKernel = release{5, 9}
	fullKernel   = release{5, 14}
)

func (r release) String() string            { return fmt.Sprintf("%d.%d", r[0], r[1]) }
func (r release) before(other release) bool { return slices.Compare(r[:], other[:]) < 0 }

func parseRelease(version string) (release, bool) {
	var r release
	_, err := fmt.Sscanf(version, "%d.%d", &r[0], &r[1])
	return r, err == nil
}

func judgeKernel(version string) verdict {
	switch r, ok := parseRelease(version); {
	case !ok:
		return Unchecked.because("%q is not a kernel version", version)
	case r.before(oldestKernel):
		return Failed.because("Linux %s is older than %s, so leaks will be neither tolerated nor reported", version, oldestKernel)
	case r.before(fullKernel):
		return Warning.because("Linux %s runs the allocator, but before %s, spilled pages that turn busy again keep their disk space", version, fullKernel)
	}
	return OK.because("Linux %s", version)
}

func judgeArchitecture(name string) verdict {
	if name != "amd64" && name != "arm64" {
		return Failed.because("the allocator is built for amd64 and arm64, not %s", name)
	}
	return OK.because("%s", name)
}
