//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/webhook/certificates/resources"

	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// It changes the webhook's Secret, so it must not call t.Parallel.
func TestCertificateIsRenewedWithNoFailedApply(t *testing.T) {
	s := sandbox.New(t)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.SystemNamespace, Name: "webhook-certs"}}
	awaitTrust := func() {
		s.Await("the API server to be given the bundle", func() error { return expectBundle(t.Context(), s, secret.Data[resources.CACert]) })
	}
	apply := func() error {
		const manifest = "{apiVersion: stoke.dev/v1, kind: Environment, metadata: {name: node}, spec: {runtime: node}}"
		return s.Cluster.Kube.Discovery().RESTClient().Post().AbsPath("/apis/stoke.dev/v1/namespaces", s.Namespace, "environments").
			SetHeader("Content-Type", "application/yaml").Param("dryRun", "All").Body([]byte(manifest)).Do(t.Context()).Error()
	}

	for range 3 {
		// A certificate in its last day, which is trusted before it is served.
		key, ageing, authority, err := resources.CreateCerts(t.Context(), "webhook", cluster.SystemNamespace, time.Now().Add(time.Hour))
		s.Must(err)
		s.Update(secret, func() { secret.Data[resources.CACert] = append(secret.Data[resources.CACert], authority...) })
		awaitTrust()
		s.Must(apply())

		renewed, stop := context.WithCancel(t.Context())
		var applies errgroup.Group
		for range 4 {
			applies.Go(func() (err error) {
				for err == nil && renewed.Err() == nil {
					err = apply()
				}
				return err
			})
		}
		s.Update(secret, func() { secret.Data[resources.ServerKey], secret.Data[resources.ServerCert] = key, ageing })
		s.AwaitState(secret, false, func() any { return bytes.Equal(secret.Data[resources.ServerCert], ageing) })
		awaitTrust()
		stop()
		s.Must(errors.Join(applies.Wait(), apply()))
	}
}

func expectBundle(ctx context.Context, s *sandbox.Sandbox, want []byte) error {
	api := s.Cluster.Kube.AdmissionregistrationV1()
	defaulting, err := api.MutatingWebhookConfigurations().Get(ctx, "defaulting.webhook.stoke.dev", metav1.GetOptions{})
	s.Must(err)
	validation, err := api.ValidatingWebhookConfigurations().Get(ctx, "validation.webhook.stoke.dev", metav1.GetOptions{})
	s.Must(err)
	if !bytes.Equal(defaulting.Webhooks[0].ClientConfig.CABundle, want) || !bytes.Equal(validation.Webhooks[0].ClientConfig.CABundle, want) {
		return fmt.Errorf("another bundle in %s or %s", defaulting.Name, validation.Name)
	}
	return nil
}
