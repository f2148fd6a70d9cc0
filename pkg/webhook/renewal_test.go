package webhook

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"knative.dev/pkg/webhook/certificates/resources"
)

type secretData = map[string][]byte

func renewAt(t *testing.T, old secretData, now time.Time) secretData {
	t.Helper()
	data, err := renew(t.Context(), old, "webhook", "system", now)
	if err != nil {
		t.Fatal("renew() =", err)
	}
	return data
}

// served returns the certificate that a replica with one view of the Secret serves, if an API server with
// another view accepts it.
func served(t *testing.T, replica, apiServer secretData, now time.Time) *x509.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair(replica[resources.ServerCert], replica[resources.ServerKey])
	if err != nil {
		t.Fatal("X509KeyPair() =", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(apiServer[resources.CACert])
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "webhook.system.svc", CurrentTime: now}); err != nil {
		t.Fatalf("At %v: %v", now, err)
	}
	return pair.Leaf
}

func TestEitherSideMayLearnOfARenewalFirst(t *testing.T) {
	now := time.Now().Add(time.Minute)
	old := renewAt(t, nil, now)
	for range 20 {
		// knative.dev/pkg renews in the last day.
		now = served(t, old, old, now).NotAfter.Add(-20 * time.Hour)
		renewed := renewAt(t, old, now)
		served(t, old, renewed, now)
		if left := served(t, renewed, old, now).NotAfter.Sub(now); left < 48*time.Hour {
			t.Fatalf("The new certificate lasts only %v", left)
		}
		if count := bytes.Count(renewed[resources.CACert], []byte("BEGIN")); count != 3 {
			t.Fatalf("The bundle has %d authorities, want the last, this and the next", count)
		}
		old = renewed
	}
}

func TestRenewalStartsAfresh(t *testing.T) {
	now := time.Now().Add(time.Minute)
	for name, test := range map[string]struct {
		after  time.Duration
		change func(secretData)
	}{
		"after a long outage":      {3 * term, func(secretData) {}},
		"with a damaged bundle":    {0, func(data secretData) { data[resources.CACert] = []byte("damaged") }},
		"with no next certificate": {0, func(data secretData) { delete(data, nextKey) }},
	} {
		t.Run(name, func(t *testing.T) {
			old := renewAt(t, nil, now)
			test.change(old)
			renewed := renewAt(t, old, now.Add(test.after))
			served(t, renewed, renewed, now.Add(test.after))
		})
	}
}
