package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// The kubelet explains a failure on a stream of its own, just before or after the data ends.
const explanationWait = 2 * time.Second

// tunnel does what `kubectl port-forward` does, but opens no local port that others could use.
func (a Agent) tunnel(ctx context.Context) (net.Conn, error) {
	type dialled struct {
		session httpstream.Connection
		err     error
	}
	// client-go's dialers take no context.
	done := make(chan dialled)
	go func() {
		session, err := a.dial()
		select {
		case done <- dialled{session, err}:
		case <-ctx.Done():
			if err == nil {
				_ = session.Close()
			}
		}
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-done:
		if result.err != nil {
			return nil, explainRefusal(result.err)
		}
		return forward(result.session)
	}
}

func (a Agent) dial() (httpstream.Connection, error) {
	url := a.cluster.core.Post().Namespace(a.namespace).Resource("pods").Name(a.pod).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(a.cluster.config)
	if err != nil {
		return nil, err
	}
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialer(url, a.cluster.config)
	if err != nil {
		return nil, err
	}
	// As in kubectl: proxies pass only WebSockets, and API servers before 1.31 take only SPDY.
	dialer := portforward.NewFallbackDialer(overWebSocket, spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url),
		func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })
	session, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	return session, err
}

func forward(session httpstream.Connection) (net.Conn, error) {
	open := func(kind string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(agentv1.Port))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(header)
	}
	var data httpstream.Stream
	complaints, err := open(corev1.StreamTypeError)
	if err == nil {
		_ = complaints.Close() // only our side of it
		data, err = open(corev1.StreamTypeData)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("forwarding a port: %w", err), session.Close())
	}

	// A pipe adds the deadlines that a stream lacks.
	near, far := net.Pipe()
	connection := &tunnelEnd{near, make(chan string, 1)}
	go func() {
		text, _ := io.ReadAll(complaints)
		connection.explanation <- string(text)
		close(connection.explanation)
		if len(text) > 0 {
			_ = far.Close()
		}
	}()
	go func() {
		_, _ = io.Copy(far, data)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(data, far)
		_ = session.Close()
	}()
	return connection, nil
}

// A tunnelEnd gives the kubelet's words in place of a bare end of file.
type tunnelEnd struct {
	net.Conn
	explanation chan string
}

func (t *tunnelEnd) Read(buffer []byte) (int, error) {
	count, err := t.Conn.Read(buffer)
	return count, t.explain(err)
}

func (t *tunnelEnd) Write(buffer []byte) (int, error) {
	count, err := t.Conn.Write(buffer)
	return count, t.explain(err)
}

func (t *tunnelEnd) explain(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	select {
	case text := <-t.explanation:
		if text != "" {
			return errors.New(text)
		}
	case <-time.After(explanationWait):
	}
	return err
}
