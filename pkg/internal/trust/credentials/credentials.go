// Package credentials reads the Secret with which Stoke signs in to a broker.
package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Secret is the data of a Secret. It is nil if there is none.
type Secret map[string][]byte

// Text returns a value without the byte order mark and the line ending that an editor or echo adds.
func (s Secret) Text(key string) string {
	return strings.TrimRight(strings.TrimPrefix(string(s[key]), "\uFEFF"), "\r\n")
}

// HasCertificates reports whether the Secret asks for TLS.
func (s Secret) HasCertificates() bool {
	return len(s[corev1.ServiceAccountRootCAKey])+len(s[corev1.TLSCertKey]) > 0
}

// TLS returns a client's settings. Without ca.crt, they trust the system's authorities.
func (s Secret) TLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities := s.Text(corev1.ServiceAccountRootCAKey); authorities != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fmt.Errorf("the key %s has no PEM certificate", corev1.ServiceAccountRootCAKey)
		}
	}
	if certificate := s.Text(corev1.TLSCertKey); certificate != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(s.Text(corev1.TLSPrivateKeyKey)))
		if err != nil {
			return nil, fmt.Errorf("the keys %s and %s: %w", corev1.TLSCertKey, corev1.TLSPrivateKeyKey, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
