package webhook

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	secretinformer "knative.dev/pkg/injection/clients/namespacedkube/informers/core/v1/secret"
	"knative.dev/pkg/webhook/certificates"
	"knative.dev/pkg/webhook/certificates/resources"
)

const (
	nextKey  = "next-key.pem"
	nextCert = "next-cert.pem"

	// term is roughly how long a new certificate is trusted before it is served, and also how long it is then served.
	term = 7 * 24 * time.Hour
)

// newCertificates returns knative.dev/pkg's certificate controller, with Stoke's own renewal. pkg's renewal replaces the
// certificate and its authority in one step. The API server and the webhook's replicas see that change at different times,
// and calls to the webhook would fail in between.
func newCertificates(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	secrets := secretinformer.Get(ctx).Lister()
	resources.MakeSecret = func(ctx context.Context, name, namespace, service string) (*corev1.Secret, error) {
		old, err := secrets.Secrets(namespace).Get(name)
		if err != nil {
			return nil, err
		}
		data, err := renew(ctx, old.Data, service, namespace, time.Now())
		return &corev1.Secret{Data: data}, err
	}
	return certificates.NewController(ctx, watcher)
}

// renew returns the Secret's new data. It promotes the next certificate, which has been trusted since the last renewal, to
// be the served one, and creates a new next certificate. Each authority stays in the bundle until it expires.
func renew(ctx context.Context, old map[string][]byte, service, namespace string, now time.Time) (map[string][]byte, error) {
	key, certificate, bundle := old[nextKey], old[nextCert], unexpired(old[resources.CACert], now)
	if len(key) == 0 || len(bundle) == 0 {
		var authority []byte
		var err error
		if key, certificate, authority, err = resources.CreateCerts(ctx, service, namespace, now.Add(term)); err != nil {
			return nil, err
		}
		bundle = append(bundle, authority...)
	}
	laterKey, laterCertificate, laterAuthority, err := resources.CreateCerts(ctx, service, namespace, now.Add(2*term))
	return map[string][]byte{
		resources.ServerKey:  key,
		resources.ServerCert: certificate,
		resources.CACert:     append(bundle, laterAuthority...),
		nextKey:              laterKey,
		nextCert:             laterCertificate,
	}, err
}

// unexpired returns the bundle without its expired authorities. The result is empty if the bundle is missing or damaged.
func unexpired(bundle []byte, now time.Time) []byte {
	authorities, _ := cert.ParseCertsPEM(bundle)
	kept, _ := cert.EncodeCertificates(slices.DeleteFunc(authorities, func(c *x509.Certificate) bool { return now.After(c.NotAfter) })...)
	return kept
}
