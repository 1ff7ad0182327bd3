package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"

	"oakum.io/oakum/injector/contract"
)

const sampleReview = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
	"uid": "check", "operation": "CREATE", "kind": {"version": "v1", "kind": "Pod"}, "namespace": "oakum-check",
	"object": {"metadata": {"labels": {"oakum.io/inject": "true"}}, "spec": {"containers": [{"name": "app", "image": "app"}]}}}}`

// Check asks the webhook at addr about a sample pod, as the API server would, and fails unless the
// certificate is good for serverName and the pod is given the library.
func Check(ctx context.Context, addr, serverName string, authorityPEM []byte) error {
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(authorityPEM) {
		return errors.New("the certificate authority's file holds no certificate")
	}
	client := http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: authorities, ServerName: serverName, MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true,
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+addr+podPath, bytes.NewBufferString(sampleReview))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("calling the webhook: %w", err)
	}
	defer func() { _ = response.Body.Close() }()

	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(response.Body).Decode(&review); err != nil {
		return fmt.Errorf("reading the webhook's answer (%s): %w", response.Status, err)
	}
	if review.Response == nil || !bytes.Contains(review.Response.Patch, []byte(contract.LibraryName)) {
		return fmt.Errorf("the webhook did not inject the sample pod: %v", review.Response)
	}
	return nil
}
