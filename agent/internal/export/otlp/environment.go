package otlp

import (
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

// Environment holds the OTEL_* variables by name.
type Environment map[string]string

// TakeEnvironment moves the OTEL_* variables out of the process's environment. The SDK would read
// them again by rules of its own, and the agent's child processes have no use for a token.
func TakeEnvironment() Environment {
	environment := Environment{}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			environment[name] = value
			_ = os.Unsetenv(name)
		}
	}
	return environment
}

// A variable with an empty value counts as unset. Its methods' errors start with its name.
type variable struct{ name, value string }

func (e Environment) get(name string) variable {
	// A Secret made from a file brings the file's byte order mark and last line end.
	return variable{name, strings.Trim(e[name], "\ufeff \t\r\n")}
}

// option returns a signal's own OTEL_EXPORTER_OTLP_* variable if it is set, and else the shared one.
func (e Environment) option(s signal, suffix string) variable {
	if own := e.get(s.variable("OTEL_EXPORTER_OTLP_%s_" + suffix)); own.value != "" {
		return own
	}
	return e.get("OTEL_EXPORTER_OTLP_" + suffix)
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

// pairs reads "key=value,key=value". Its errors quote nothing, since values are often secret.
func (v variable) pairs() (map[string]string, error) {
	pairs := map[string]string{}
	for i, entry := range strings.Split(v.value, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		key, escaped, found := strings.Cut(entry, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return nil, v.errorf("entry %d is not KEY=VALUE", i+1)
		}
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if err != nil {
			return nil, v.errorf("entry %d has a %% that starts no escape; write it as %%25", i+1)
		}
		pairs[key] = value
	}
	return pairs, nil
}
