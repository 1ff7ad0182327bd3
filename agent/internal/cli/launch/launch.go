// Package launch starts a command under the allocator, serves its metrics and predicts its lifetimes.
// Imports: abi, analyze/lifetime, api/v1, export/metrics, export/pprof, injector/contract, report,
// source/goheap, source/process, source/statsdir, spill/handover, spill/wiper, symbolize.
package launch

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"oakum.io/oakum/agent/internal/source/process"
	"oakum.io/oakum/injector/contract"
)

// Settings are as the user typed them. An empty one leaves the environment's own value.
type Settings struct {
	Library, Mode, MemoryTarget, SpillDirectory, Quarantine, Scan, StaleAfter string
}

// Environment returns inherited with the settings applied and the allocator preloaded.
func (s Settings) Environment(inherited []string) ([]string, error) {
	mode, modeErr := parseChoice("--mode", s.Mode, "observe", "tolerate", "reclaim")
	scan, scanErr := parseChoice("--scan", s.Scan, "auto", "request", "off")
	quarantine, quarantineErr := parseSwitch("--quarantine", s.Quarantine)
	target, targetErr := parseTarget(s.MemoryTarget)
	staleAfter, staleErr := parseStaleAfter(s.StaleAfter)
	library, libraryErr := findAllocator(s.Library)
	if err := errors.Join(modeErr, scanErr, quarantineErr, targetErr, staleErr, libraryErr); err != nil {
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
		{"OAKUM_QUARANTINE", quarantine}, {"OAKUM_SCAN", scan}, {"OAKUM_STALE_AFTER", staleAfter},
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

func parseChoice(flag, text string, choices ...string) (string, error) {
	if choice := strings.ToLower(strings.TrimSpace(text)); choice == "" || slices.Contains(choices, choice) {
		return choice, nil
	}
	last := len(choices) - 1
	return "", fmt.Errorf("%s is %q, but must be %s or %s", flag, text, strings.Join(choices[:last], ", "), choices[last])
}

func parseSwitch(flag, text string) (string, error) {
	if text == "" {
		return "", nil
	}
	on, ok := contract.ParseSwitch(text)
	if !ok {
		return "", fmt.Errorf("%s is %q, but must be true or false", flag, text)
	}
	return strconv.FormatBool(on), nil
}

// parseTarget returns a number of bytes, in decimal. The allocator warns of an unlikely one.
func parseTarget(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	size, err := contract.ParseSize(text)
	if err != nil {
		return "", fmt.Errorf("--memory-target is %q, which is %w", text, err)
	}
	return strconv.FormatInt(int64(size), 10), nil
}

func parseStaleAfter(text string) (string, error) {
	const longest = 14 * 24 * time.Hour
	if text == "" {
		return "", nil
	}
	duration, err := contract.ParseDuration(text)
	if err != nil || duration < time.Millisecond || duration > longest {
		return "", fmt.Errorf("--stale-after is %q, but must be a duration from 1ms to 14d with a unit, such as 30s", text)
	}
	return fmt.Sprintf("%dms", duration.Milliseconds()), nil
}
