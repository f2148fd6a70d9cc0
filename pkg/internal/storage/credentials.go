package storage

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"stoke.dev/stoke/pkg/internal/trust/credentials"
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

	data := credentials.Secret(secret.Data)
	options = append(options, nats.UserInfo(data.Text("username"), data.Text("password")), nats.Token(data.Text("token")))
	if creds, ok := data["creds"]; ok {
		options = append(options, nats.UserCredentialBytes(creds))
	}
	if !data.HasCertificates() {
		return options, nil
	}
	config, err := data.TLS()
	if err != nil {
		return nil, fmt.Errorf("the Secret %q of config-store: %w", name, err)
	}
	return append(options, nats.Secure(config)), nil
}
