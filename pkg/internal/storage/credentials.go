package storage

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// readCredentials turns the Secret that config-store names into the options of a connection.
func readCredentials(ctx context.Context, secrets corev1client.SecretInterface, name string) (options []nats.Option, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("the Secret %q of config-store may not be read; name it store-credentials, or add it to the Role store-credentials", name)
	} else if err != nil {
		return nil, fmt.Errorf("reading the Secret of config-store: %w", err)
	}

	// Trim the trailing line ending that echo or an editor adds to a value.
	text := func(key string) string { return strings.TrimRight(string(secret.Data[key]), "\r\n") }
	options = append(options, nats.UserInfo(text("username"), text("password")), nats.Token(text("token")))
	if creds, ok := secret.Data["creds"]; ok {
		options = append(options, nats.UserCredentialBytes(creds))
	}
	config, err := tlsConfigOf(secret.Data)
	if err != nil {
		return nil, fmt.Errorf("the Secret %q of config-store: %w", name, err)
	}
	if config.RootCAs != nil || config.Certificates != nil {
		options = append(options, nats.Secure(config))
	}
	return options, nil
}

func tlsConfigOf(data map[string][]byte) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities, ok := data[corev1.ServiceAccountRootCAKey]; ok {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("the key %s has no PEM certificate", corev1.ServiceAccountRootCAKey)
		}
	}
	if certificate, ok := data[corev1.TLSCertKey]; ok {
		pair, err := tls.X509KeyPair(certificate, data[corev1.TLSPrivateKeyKey])
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
