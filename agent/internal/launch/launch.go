// Package launch starts a command under the allocator, serves its metrics and predicts its lifetimes. It
// depends on process, shm, statsdir, symbolize, profile, export and lifetime.
package launch

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"oakum.io/oakum/agent/internal/process"
)

// Settings are as the user typed them. An empty one leaves the environment's own value.
type Settings struct {
	Library, Mode, MemoryTarget, SpillDirectory string
}

// Environment returns inherited with the settings applied and the allocator preloaded.
func (s Settings) Environment(inherited []string) ([]string, error) {
	mode, modeErr := parseMode(s.Mode)
	target, targetErr := parseSize(s.MemoryTarget)
	library, libraryErr := findAllocator(s.Library)
	if err := errors.Join(modeErr, targetErr, libraryErr); err != nil {
		return nil, err
	}
	directory := s.SpillDirectory
	if directory != "" {
		// The command may change its working directory before it first spills.
		var err error
		if directory, err = filepath.Abs(directory); err != nil {
			return nil, fmt.Errorf("--spill-dir: %w", err)
		}
	}
	environment := slices.Clone(inherited)
	for _, variable := range [][2]string{
		{"LD_PRELOAD", preloadList(library, inherited)},
		{"OAKUM_MODE", mode}, {"OAKUM_MEMORY_TARGET", target}, {"OAKUM_SPILL_DIR", directory},
	} {
		if name, value := variable[0], variable[1]; value != "" {
			environment = withVariable(environment, name, value)
		}
	}
	return environment, nil
}

func withVariable(environment []string, name, value string) []string {
	return append(slices.DeleteFunc(environment, func(old string) bool { return strings.HasPrefix(old, name+"=") }), name+"="+value)
}

// The user's libraries stay first. One that wraps malloc then still sees every call, and one that
// replaces it is still the program's allocator.
func preloadList(library string, inherited []string) string {
	var libraries []string
	for _, variable := range inherited {
		if list, found := strings.CutPrefix(variable, "LD_PRELOAD="); found {
			libraries = strings.FieldsFunc(list, isPreloadSeparator)
		}
	}
	libraries = slices.DeleteFunc(libraries, func(old string) bool { return filepath.Base(old) == process.LibraryName })
	return strings.Join(append(libraries, library), ":")
}

func parseMode(text string) (string, error) {
	switch mode := strings.ToLower(strings.TrimSpace(text)); mode {
	case "", "observe", "tolerate":
		return mode, nil
	}
	return "", fmt.Errorf("--mode is %q, but the modes are observe and tolerate", text)
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?(?:e\d+)?) *(?:([kmgt])(i?))?b?$`)

// parseSize returns a number of bytes, in decimal.
func parseSize(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	parts := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return "", fmt.Errorf("--memory-target is %q, which is not a size such as 512Mi, 1.5G or 1048576", text)
	}
	bytes, err := strconv.ParseFloat(parts[1], 64)
	base := 1000.0
	if parts[3] != "" {
		base = 1024
	}
	for range strings.Index(" kmgt", parts[2]) {
		bytes *= base
	}
	if err != nil || bytes < 1<<20 || bytes > 1<<50 {
		return "", fmt.Errorf("--memory-target is %q, but must be from 1Mi to 1024Ti; is the unit right?", text)
	}
	return strconv.FormatFloat(bytes, 'f', 0, 64), nil
}
