package otlp

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"oakum.io/oakum/injector/contract"
)

// lendEnvironment tidies the OTEL_* variables for the SDK. Calling remove takes them out of the process's
// environment, because the agent's child processes have no use for a token.
func lendEnvironment() (remove func()) {
	var names []string
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			// A Secret made from a file brings the file's byte order mark and last line end.
			value = strings.TrimRight(contract.Trim(value), ", ")
			if strings.HasSuffix(name, "_COMPRESSION") {
				value = strings.ToLower(value)
			}
			names, _ = append(names, name), os.Setenv(name, value)
		}
	}
	return func() {
		for _, name := range names {
			_ = os.Unsetenv(name)
		}
	}
}

// A variable with an empty value counts as unset. Its methods' errors start with its name.
type variable struct{ name, value string }

func get(name string) variable { return variable{name, os.Getenv(name)} }

// option returns a signal's own OTEL_EXPORTER_OTLP_* variable if it is set, and else the shared one.
func (s signal) option(suffix string) variable {
	if own := get(s.variable("OTEL_EXPORTER_OTLP_%s_" + suffix)); own.value != "" {
		return own
	}
	return get("OTEL_EXPORTER_OTLP_" + suffix)
}

func (v variable) errorf(format string, arguments ...any) error {
	return fmt.Errorf("%s: %w", v.name, fmt.Errorf(format, arguments...))
}

// oneOf returns the first choice if the variable is unset.
func (v variable) oneOf(choices ...string) (string, error) {
	for _, choice := range choices {
		if v.value == "" || strings.EqualFold(v.value, choice) {
			return choice, nil
		}
	}
	return "", v.errorf("%q is not %s", v.value, strings.Join(choices, " or "))
}

func (v variable) boolean() (bool, error) {
	choice, err := v.oneOf("false", "true")
	return choice == "true", err
}

func (v variable) milliseconds(unset, least time.Duration) (time.Duration, error) {
	if v.value == "" {
		return unset, nil
	}
	count, err := strconv.ParseInt(v.value, 10, 32)
	if err != nil || count < least.Milliseconds() {
		return 0, v.errorf("%q is not a whole number of milliseconds, at least %d, such as %d", v.value, least.Milliseconds(), unset.Milliseconds())
	}
	return time.Duration(count) * time.Millisecond, nil
}
