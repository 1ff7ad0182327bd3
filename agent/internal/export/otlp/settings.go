package otlp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"
)

const (
	protocolHTTP = "http/protobuf"
	protocolGRPC = "grpc"

	defaultTimeout  = 10 * time.Second
	defaultInterval = time.Minute
	// A smaller number was surely meant as seconds.
	shortestDuration = 100 * time.Millisecond
)

// What both HTTP and gRPC can carry.
var headerName, headerValue = regexp.MustCompile(`^[-_.0-9A-Za-z]+$`), regexp.MustCompile(`^[ -~]*$`)

type signal string

const (
	metricsSignal signal = "metrics"
	logsSignal    signal = "logs"
)

func (s signal) variable(format string) string {
	return fmt.Sprintf(format, strings.ToUpper(string(s)))
}

// settings say where and how one signal is sent.
type settings struct {
	protocol   string
	endpoint   *url.URL
	headers    map[string]string
	tls        *tls.Config
	gzip       bool
	timeout    time.Duration
	interval   time.Duration     // of metrics
	attributes map[string]string // of every resource
}

// settings returns nil, and no error, for a signal that nobody asked for.
func (e Environment) settings(s signal) (*settings, error) {
	if wanted, err := e.wants(s); !wanted {
		return nil, err
	}
	var problems []error
	check := func(err error) { problems = append(problems, err) }
	var out settings
	var err error

	if out.protocol, err = e.option(s, "PROTOCOL").oneOf(protocolHTTP, protocolGRPC); err == nil {
		out.endpoint, err = e.endpoint(s, out.protocol)
	}
	check(err)
	out.headers, err = e.headers(s)
	check(err)
	out.tls, err = e.tls(s)
	check(err)
	compression, err := e.option(s, "COMPRESSION").oneOf("none", "gzip")
	out.gzip = compression == "gzip"
	check(err)
	out.timeout, err = e.option(s, "TIMEOUT").milliseconds(defaultTimeout, shortestDuration)
	check(err)
	out.attributes, err = e.attributes()
	check(err)
	if s == metricsSignal {
		out.interval, err = e.get("OTEL_METRIC_EXPORT_INTERVAL").milliseconds(defaultInterval, shortestDuration)
		check(err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return &out, nil
}

// wants departs from the SDKs, which export to localhost unless they are told not to.
func (e Environment) wants(s signal) (bool, error) {
	if disabled, err := e.get("OTEL_SDK_DISABLED").boolean(); disabled || err != nil {
		return false, err
	}
	exporters := e.get(s.variable("OTEL_%s_EXPORTER"))
	if exporters.value == "" {
		return e.option(s, "ENDPOINT").value != "", nil
	}
	choices := []string{"none", "otlp"}
	if s == metricsSignal {
		choices = append(choices, "prometheus") // which is always on
	}
	wanted := false
	for name := range strings.SplitSeq(exporters.value, ",") {
		choice, err := variable{exporters.name, strings.TrimSpace(name)}.oneOf(choices...)
		if err != nil {
			return false, err
		}
		wanted = wanted || choice == "otlp"
	}
	return wanted, nil
}

func (e Environment) endpoint(s signal, protocol string) (*url.URL, error) {
	given := e.option(s, "ENDPOINT")
	text := given.value
	switch {
	case text == "" && protocol == protocolGRPC:
		text = "http://localhost:4317"
	case text == "":
		text = "http://localhost:4318"
	case protocol == protocolGRPC && !strings.Contains(text, "://"):
		insecure, err := e.option(s, "INSECURE").boolean()
		if err != nil {
			return nil, err
		}
		text = map[bool]string{true: "http://", false: "https://"}[insecure] + text
	}
	endpoint, err := url.Parse(text)
	switch {
	case strings.ContainsAny(text, "@?"):
		return nil, given.errorf("a user name or query cannot be sent; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	case err != nil || endpoint.Hostname() == "" || (endpoint.Scheme != "http" && endpoint.Scheme != "https"):
		return nil, given.errorf("%q is not a URL such as http://collector:4318", given.value)
	case protocol == protocolGRPC && strings.Trim(endpoint.Path, "/") != "":
		return nil, given.errorf("%q has a path, which grpc cannot use", given.value)
	case protocol == protocolGRPC && endpoint.Port() == "":
		endpoint.Host = net.JoinHostPort(endpoint.Hostname(), map[string]string{"http": "80", "https": "443"}[endpoint.Scheme])
	case protocol == protocolHTTP && given.name == "OTEL_EXPORTER_OTLP_ENDPOINT":
		endpoint.Path = strings.TrimRight(endpoint.Path, "/") + "/v1/" + string(s)
	case protocol == protocolHTTP && endpoint.Path == "":
		endpoint.Path = "/" // A signal's own endpoint is used as it is.
	}
	return endpoint, nil
}

func (e Environment) headers(s signal) (map[string]string, error) {
	given := e.option(s, "HEADERS")
	headers, err := given.pairs()
	for name, value := range headers {
		if !headerName.MatchString(name) {
			return nil, given.errorf("a header's name holds more than letters, digits and -_.; write NAME=VALUE")
		}
		if !headerValue.MatchString(value) {
			return nil, given.errorf("the value of %s is not one line of ASCII; separate headers with commas", name)
		}
	}
	return headers, err
}

func (e Environment) tls(s signal) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority := e.option(s, "CERTIFICATE"); authority.value != "" {
		content, err := os.ReadFile(authority.value)
		if err != nil {
			return nil, authority.errorf("%w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(content) {
			return nil, authority.errorf("%s holds no PEM certificate", authority.value)
		}
	}
	certificate, key := e.option(s, "CLIENT_CERTIFICATE"), e.option(s, "CLIENT_KEY")
	if certificate.value == "" && key.value == "" {
		return config, nil
	}
	// Each handshake reads the files anew, so a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if strings.Contains(key.value, "PRIVATE KEY") {
			return nil, key.errorf("give the key's file name, not its content")
		}
		pair, err := tls.LoadX509KeyPair(certificate.value, key.value)
		if err != nil {
			return nil, fmt.Errorf("%s and %s must name a certificate's file and its key's: %w", certificate.name, key.name, err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func (e Environment) attributes() (map[string]string, error) {
	attributes, err := e.get("OTEL_RESOURCE_ATTRIBUTES").pairs()
	if name := e.get("OTEL_SERVICE_NAME").value; name != "" && err == nil {
		attributes["service.name"] = name
	}
	return attributes, err
}
