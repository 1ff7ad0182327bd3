package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"path/filepath"
	"time"
)

const ownCertificateYears = 10

// TLSConfig serves the tls.crt and tls.key of a directory, which are read for each connection so that
// they can be renewed. With no directory it makes a key that lasts as long as the process.
func TLSConfig(directory string) (*tls.Config, error) {
	// The guard checks a client's certificate at each call, since the cluster's authorities can change.
	config := &tls.Config{MinVersion: tls.VersionTLS13, ClientAuth: tls.RequestClientCert, SessionTicketsDisabled: true}
	if directory == "" {
		certificate, err := selfSigned()
		config.Certificates = []tls.Certificate{certificate}
		return config, err
	}
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(filepath.Join(directory, "tls.crt"), filepath.Join(directory, "tls.key"))
		return &certificate, err
	}
	_, err := config.GetCertificate(nil)
	return config, err
}

func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("making a key: %w", err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "oakum-agent"}, DNSNames: []string{"oakum-agent"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(ownCertificateYears, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, err
}
