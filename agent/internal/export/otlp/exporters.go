package otlp

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// A true answer is a few bytes, and the SDK would read an endless one into memory.
	maxResponseBytes = 64 << 10
	longestRetryWait = 15 * time.Second
)

func (s *settings) metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	if s.protocol == protocolGRPC {
		return otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpoint(s.endpoint.Host), otlpmetricgrpc.WithTLSCredentials(s.credentials()),
			otlpmetricgrpc.WithDialOption(s.dialOptions()...), otlpmetricgrpc.WithRetry(s.retry()))
	}
	return otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(s.endpoint.String()), otlpmetrichttp.WithHTTPClient(s.httpClient()),
		otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig(s.retry())))
}

func (s *settings) logExporter(ctx context.Context) (sdklog.Exporter, error) {
	if s.protocol == protocolGRPC {
		return otlploggrpc.New(ctx, otlploggrpc.WithEndpoint(s.endpoint.Host), otlploggrpc.WithTLSCredentials(s.credentials()),
			otlploggrpc.WithDialOption(s.dialOptions()...), otlploggrpc.WithRetry(otlploggrpc.RetryConfig(s.retry())))
	}
	return otlploghttp.New(ctx, otlploghttp.WithEndpointURL(s.endpoint.String()), otlploghttp.WithHTTPClient(s.httpClient()),
		otlploghttp.WithRetry(otlploghttp.RetryConfig(s.retry())))
}

// retry gives up before the request's deadline, so that the error tells the cause and not the time.
func (s *settings) retry() otlpmetricgrpc.RetryConfig {
	return otlpmetricgrpc.RetryConfig{Enabled: true, InitialInterval: s.timeout / 20, MaxInterval: s.timeout / 5, MaxElapsedTime: s.timeout / 2}
}

// outageWaits bounds the pauses between attempts to reach a collector that is down.
func (s *settings) outageWaits() (first, longest time.Duration) {
	longest = min(2*s.timeout, longestRetryWait)
	return longest / 16, longest
}

func (s *settings) credentials() credentials.TransportCredentials {
	if s.endpoint.Scheme == "http" {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(s.tls)
}

func (s *settings) dialOptions() []grpc.DialOption {
	pace := backoff.DefaultConfig
	pace.BaseDelay, pace.MaxDelay = s.outageWaits()
	return []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: pace, MinConnectTimeout: s.timeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
		grpc.WithMaxHeaderListSize(maxResponseBytes), grpc.WithDisableServiceConfig(),
	}
}

func (s *settings) httpClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.MaxResponseHeaderBytes = s.tls, maxResponseBytes
	return &http.Client{
		Transport: shortResponses{transport},
		// A redirected POST becomes a GET, whose success would pass for a delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type shortResponses struct{ http.RoundTripper }

func (s shortResponses) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
	}
	return response, err
}
