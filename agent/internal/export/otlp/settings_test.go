package otlp

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// environmentOf reads "NAME=VALUE;NAME=VALUE", where a leading _ stands for OTEL_EXPORTER_OTLP_.
func environmentOf(text string) map[string]string {
	environment := map[string]string{}
	for entry := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "_") {
			name = "OTEL_EXPORTER_OTLP" + name
		}
		environment[name] = value
	}
	return environment
}

// Parallel tests share the process's environment.
var environmentMutex sync.Mutex

func exportOf(variables string) Export {
	environmentMutex.Lock()
	defer environmentMutex.Unlock()
	for name, value := range environmentOf(variables) {
		_ = os.Setenv(name, value) // An empty name is refused, and means nothing.
	}
	return FromEnvironment("node-a", "1.2.3")
}

func TestVariablesChooseWhereEachSignalGoes(t *testing.T) {
	for given, want := range map[string][2]string{
		"": {},
		"_ENDPOINT=;_PROTOCOL=grpc;OTEL_SERVICE_NAME=x":       {},
		"_ENDPOINT=http://c:1;OTEL_SDK_DISABLED=True":         {},
		"_TRACES_ENDPOINT=http://c:1":                         {},
		"_ENDPOINT=http://c:1":                                {"http://c:1/v1/metrics", "http://c:1/v1/logs"},
		"_ENDPOINT=HTTPS://c/base/":                           {"https://c/base/v1/metrics", "https://c/base/v1/logs"},
		"_ENDPOINT=http://c:1;OTEL_LOGS_EXPORTER=none":        {"http://c:1/v1/metrics", ""},
		"_ENDPOINT=http://c:1;OTEL_METRICS_EXPORTER=None":     {"", "http://c:1/v1/logs"},
		"_LOGS_ENDPOINT=http://l:2":                           {"", "http://l:2/"},
		"_ENDPOINT=http://c:1;_METRICS_ENDPOINT=http://m/own": {"http://m/own", "http://c:1/v1/logs"},
		"_ENDPOINT=https://c;_LOGS_PROTOCOL=grpc":             {"https://c/v1/metrics", "https://c:443"},
		"_ENDPOINT=c:1;_PROTOCOL=grpc;_LOGS_INSECURE=true":    {"https://c:1", "http://c:1"},
		"_ENDPOINT=http://[::1]:1;_PROTOCOL=gRPC":             {"http://[::1]:1", "http://[::1]:1"},
		"OTEL_METRICS_EXPORTER=prometheus, otlp":              {"http://localhost:4318/v1/metrics", ""},
		"OTEL_LOGS_EXPORTER=otlp;_PROTOCOL=grpc":              {"", "http://localhost:4317"},
	} {
		var got [2]string
		for i, l := range exportOf(given) {
			if must(t, l.err); l.settings != nil {
				got[i] = l.endpoint.String()
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
}

func TestValuesAsFilesHoldThemMeanTheSameAsCleanOnes(t *testing.T) {
	clean := "_ENDPOINT=http://c:1;_PROTOCOL=grpc;_HEADERS=Authorization=Basic%20YQ==, x-org = a+b,;_COMPRESSION=Gzip;_TIMEOUT=2500;" +
		"OTEL_METRIC_EXPORT_INTERVAL=15000;OTEL_RESOURCE_ATTRIBUTES=service.name=a,team=b%2Cc,;OTEL_SERVICE_NAME=mine;OTEL_SDK_DISABLED=false"
	for _, variables := range []string{clean, regexp.MustCompile(`=([^;]*)`).ReplaceAllString(clean, "=\ufeff $1 \r\n\r\n")} {
		export := exportOf(variables)
		metrics, logs := export[0], export[1]
		must(t, errors.Join(metrics.err, logs.err))
		if attributes := metrics.resources.agent.String(); !strings.Contains(attributes, "service.name=mine,") || !strings.Contains(attributes, `team=b\,c`) ||
			metrics.timeout != 2500*time.Millisecond || metrics.interval != 15*time.Second {
			t.Errorf("%q: got %+v and %s", variables, metrics.settings, attributes)
		}
	}
}

func TestABadValueIsRefusedByNameAndNoSecretIsQuoted(t *testing.T) {
	for _, given := range []string{
		"_ENDPOINT=collector:4318", "_ENDPOINT=http://", "_ENDPOINT=http://c:port", "_ENDPOINT=https://me:s3cret@c", "_ENDPOINT=https://c?key=s3cret",
		"_METRICS_ENDPOINT=http://c:4318/v1/metrics;_PROTOCOL=grpc", "_INSECURE=yes;_PROTOCOL=grpc;_ENDPOINT=c:1",
		"_PROTOCOL=http/json", "_METRICS_COMPRESSION=zstd", "_TIMEOUT=10s", "_TIMEOUT=10", "_TIMEOUT=99999999999999999",
		"_HEADERS=Bearer s3cret", "_HEADERS=Authorization: Basic s3cret==", "_HEADERS=a=s3cret%", "_HEADERS=a=s3cret\nb=c",
		"_CERTIFICATE=missing.pem", "_CERTIFICATE=settings.go", "_CLIENT_CERTIFICATE=settings.go", "_CLIENT_KEY=BEGIN PRIVATE KEY s3cret",
		"OTEL_SDK_DISABLED=1", "OTEL_METRICS_EXPORTER=console", "OTEL_METRIC_EXPORT_INTERVAL=60", "OTEL_RESOURCE_ATTRIBUTES=team",
		"OTEL_RESOURCE_ATTRIBUTES=team=%ff", "_HEADERS=a=s3cret%0Ab", "_HEADERS=a=s3cret,,b=c",
	} {
		name, _, _ := strings.Cut(given, "=")
		if err := exportOf("_ENDPOINT=http://c:1;" + given)[0].err; err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v", given, err)
		}
	}
}

func TestTakenVariablesAreLeftToNobodyElse(t *testing.T) {
	exportOf("_ENDPOINT=http://c:1;_HEADERS=a=s3cret;_TRACES_HEADERS=a=s3cret")
	if inherited, err := exec.Command("env").Output(); err != nil || strings.Contains(string(inherited), "OTEL_") {
		t.Errorf("a child process has %s: %v", regexp.MustCompile(`OTEL_.*`).FindAll(inherited, -1), err)
	}
}
