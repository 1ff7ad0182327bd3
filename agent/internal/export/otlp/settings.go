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

// What both HTTP and gRPC can carry: names, and values of one line of ASCII, with %XX for the rest of it.
var headerList = regexp.MustCompile(`^(?: *[-_.\w]+ *=(?:[ -$&-+\--~]|%[2-6][[:xdigit:]]|%7[\da-eA-E])*(?:,|$))*$`)

type signal string

const (
	metricsSignal signal = "metrics"
	logsSignal    signal = "logs"
)

func (s signal) variable(format string) string {
	return fmt.Sprintf(format, strings.ToUpper(string(s)))
}

// settings are what the SDK cannot be left to read. It has no choice of protocol, loads a client
// certificate only once, and on a bad value sends to localhost or trusts the system's authorities.
// Headers, compression and attributes are its own, and are only checked here.
type settings struct {
	protocol string
	endpoint *url.URL
	tls      *tls.Config
	timeout  time.Duration
	interval time.Duration // of metrics
}

// settings returns nil, and no error, for a signal that nobody asked for.
func (s signal) settings() (*settings, error) {
	if wanted, err := s.wants(); !wanted {
		return nil, err
	}
	var problems []error
	check := func(err error) { problems = append(problems, err) }
	var out settings
	var err error

	if out.protocol, err = s.option("PROTOCOL").oneOf(protocolHTTP, protocolGRPC); err == nil {
		out.endpoint, err = s.endpoint(out.protocol)
	}
	check(err)
	if headers := s.option("HEADERS"); !headerList.MatchString(headers.value) {
		check(headers.errorf("write NAME=VALUE,NAME=VALUE on one line, in ASCII, with %%25 for a %%")) // The value is often secret.
	}
	out.tls, err = s.tls()
	check(err)
	_, err = s.option("COMPRESSION").oneOf("none", "gzip")
	check(err)
	out.timeout, err = s.option("TIMEOUT").milliseconds(defaultTimeout, shortestDuration)
	check(err)
	if s == metricsSignal {
		out.interval, err = get("OTEL_METRIC_EXPORT_INTERVAL").milliseconds(defaultInterval, shortestDuration)
		check(err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return &out, nil
}

// wants departs from the SDKs, which export to localhost unless they are told not to.
func (s signal) wants() (bool, error) {
	if disabled, err := get("OTEL_SDK_DISABLED").boolean(); disabled || err != nil {
		return false, err
	}
	exporters := get(s.variable("OTEL_%s_EXPORTER"))
	if exporters.value == "" {
		return s.option("ENDPOINT").value != "", nil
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

func (s signal) endpoint(protocol string) (*url.URL, error) {
	given := s.option("ENDPOINT")
	text := given.value
	switch {
	case text == "" && protocol == protocolGRPC:
		text = "http://localhost:4317"
	case text == "":
		text = "http://localhost:4318"
	case protocol == protocolGRPC && !strings.Contains(text, "://"):
		insecure, err := s.option("INSECURE").boolean()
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

func (s signal) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority := s.option("CERTIFICATE"); authority.value != "" {
		content, err := os.ReadFile(authority.value)
		if err != nil {
			return nil, authority.errorf("%w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(content) {
			return nil, authority.errorf("%s holds no PEM certificate", authority.value)
		}
	}
	certificate, key := s.option("CLIENT_CERTIFICATE"), s.option("CLIENT_KEY")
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
