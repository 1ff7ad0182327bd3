package doctor

import (
	"path/filepath"
	"regexp"
	"strconv"
)

// A knownRuntime has a heap or frames of its own, so that loading the allocator is not the whole story.
type knownRuntime struct {
	// program matches its executable's name, with the minor version if the name has one.
	program        *regexp.Regexp
	oldest, newest int // minor versions
	seen, unseen   string
}

var knownRuntimes = []knownRuntime{
	{
		regexp.MustCompile(`^python(?:3\.(\d+)|3)?d?$`), 9, 14,
		"the Python line that leaks, in CPython 3.9 to 3.14, for objects and extensions alike, and all of it can spill",
		"memory from mmap, which shows only as growth",
	},
	{
		regexp.MustCompile(`^ruby(?:3\.(\d+))?$`), 1, 99,
		"the Ruby line that leaks large strings, arrays, hashes or an extension's memory, in Ruby 3.1 to 4.0, and those can spill",
		"small objects in Ruby's own heap, which show only as growth and cannot spill",
	},
	{
		regexp.MustCompile(`^node(?:js)?$`), 0, 0,
		"the JavaScript function that leaks, in Node 20 to 26, in its heap or in Buffers",
		"stale or unreachable bytes in the JavaScript heap, which cannot spill either",
	},
	{
		regexp.MustCompile(`^java$`), 0, 0,
		"the Java line that leaks, in HotSpot 17 to 25, in its heap, direct buffers or native libraries",
		"stale or unreachable bytes in the Java heap, which cannot spill either",
	},
}

// checkRuntime goes by the name, since running a stranger's program to ask for its version is not safe.
func checkRuntime(path string) (found verdict, isRuntime bool) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return found, false
	}
	for _, r := range knownRuntimes {
		match := r.program.FindStringSubmatch(filepath.Base(resolved))
		if match == nil {
			continue
		}
		if minor, err := strconv.Atoi(match[len(match)-1]); err == nil && (minor < r.oldest || minor > r.newest) {
			return Warning.because("%s will load the allocator, but oakum does not know this version, so stacks will have native frames only", path), true
		}
		return OK.because("%s will load the allocator. Seen: %s. Not seen: %s", path, r.seen, r.unseen), true
	}
	return found, false
}
