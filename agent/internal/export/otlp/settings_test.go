package otlp

import (
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

// environmentOf reads "NAME=VALUE;NAME=VALUE", where a leading _ stands for OTEL_EXPORTER_OTLP_.
func environmentOf(text string) Environment {
	environment := Environment{}
	for entry := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "_") {
			name = "OTEL_EXPORTER_OTLP" + name
		}
		environment[name] = value
	}
	return environment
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
		for i, s := range []signal{metricsSignal, logsSignal} {
			settings, err := environmentOf(given).settings(s)
			must(t, err)
			if settings != nil {
				got[i] = settings.endpoint.String()
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
}

func TestValuesAsFilesHoldThemMeanTheSameAsCleanOnes(t *testing.T) {
	clean := environmentOf("_ENDPOINT=http://c:1;_PROTOCOL=grpc;_HEADERS=Authorization=Basic%20YQ==, x-org = a+b,;_COMPRESSION=gzip;_TIMEOUT=2500;" +
		"OTEL_METRIC_EXPORT_INTERVAL=15000;OTEL_RESOURCE_ATTRIBUTES=service.name=a,team=b%2Cc;OTEL_SERVICE_NAME=mine;OTEL_SDK_DISABLED=false")
	want, err := clean.settings(metricsSignal)
	must(t, err)
	if !maps.Equal(want.headers, map[string]string{"Authorization": "Basic YQ==", "x-org": "a+b"}) ||
		!maps.Equal(want.attributes, map[string]string{"service.name": "mine", "team": "b,c"}) ||
		!want.gzip || want.timeout != 2500*time.Millisecond || want.interval != 15*time.Second {
		t.Fatalf("%+v", want)
	}
	saved := Environment{}
	for name, value := range clean {
		saved[name] = "\ufeff " + value + " \r\n\r\n"
	}
	if got, err := saved.settings(metricsSignal); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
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
	} {
		name, _, _ := strings.Cut(given, "=")
		settings, err := environmentOf("_ENDPOINT=http://c:1;" + given).settings(metricsSignal)
		if settings != nil || err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %+v, %v", given, settings, err)
		}
	}
}

func TestTakenVariablesAreLeftToNobodyElse(t *testing.T) {
	const name = "OTEL_EXPORTER_OTLP_HEADERS"
	t.Setenv(name, "a=b")
	if taken := TakeEnvironment(); taken[name] != "a=b" || os.Getenv(name) != "" {
		t.Errorf("took %v and left %q", taken, os.Getenv(name))
	}
}
