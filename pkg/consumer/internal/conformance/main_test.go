//go:build unix

package conformance

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/consumer/internal/pump"
	"stoke.dev/stoke/pkg/consumer/internal/source"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/eventapi"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
	"stoke.dev/stoke/pkg/internal/trust/credentials"
)

const (
	lease    = 5 * time.Second
	patience = 2 * time.Minute

	username = "shop"
	password = "p@ss/word:1"

	// childEnv makes the test binary a consumer, which a test can kill.
	childEnv = "STOKE_TEST_CONSUMER"
)

type childSettings struct {
	Subscription *subscription.Subscription
	URL          string
}

func TestMain(m *testing.M) {
	if encoded := os.Getenv(childEnv); encoded != "" {
		var settings childSettings
		testutil.Must(0, json.Unmarshal([]byte(encoded), &settings))
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		runPump(ctx, settings.Subscription, settings.URL, func(subscription.Report) {})
		return
	}
	// The tests mostly wait for leases.
	testutil.Must(0, flag.Set("test.parallel", "24"))
	m.Run()
}

func runPump(ctx context.Context, sub *subscription.Subscription, url string, report func(subscription.Report)) {
	transport := &http.Transport{MaxIdleConnsPerHost: 100}
	defer transport.CloseIdleConnections()
	pump.Run(ctx, source.Environment{Lease: lease}, sub, &eventapi.Client{Transport: transport, URL: url}, pump.NewReporter(report))
}

func await(t *testing.T, what string, check func() error) {
	t.Helper()
	var last error
	if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}) != nil {
		t.Fatalf("Gave up waiting for %s: %v", what, last)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// program returns the path of one of the brokers' programs.
func program(t *testing.T, name string) string {
	prefix := os.Getenv("STOKE_TEST_BROKERS")
	if prefix == "" {
		t.Skip("hack/test.sh installs", name)
	}
	return filepath.Join(prefix, "bin", name)
}

// launch runs a server until stop is called, or the test ends.
func launch(t *testing.T, env []string, path string, args ...string) (stop func()) {
	command := exec.Command(path, args...)
	var output bytes.Buffer
	command.Env = append(append(os.Environ(), "PATH="+filepath.Dir(path)+":"+os.Getenv("PATH")), env...)
	command.Stdout, command.Stderr, command.SysProcAttr, command.WaitDelay = &output, &output, &syscall.SysProcAttr{Setpgid: true}, time.Second
	must(t, command.Start())
	stop = sync.OnceFunc(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
		if t.Failed() {
			t.Logf("%s printed: %s", path, output.Bytes()[max(0, output.Len()-2000):])
		}
	})
	t.Cleanup(stop)
	return stop
}

var nextPort atomic.Int32

// freePort is below the range from which the kernel gives ports to other tests, so it stays free while its server restarts.
func freePort() int {
	for nextPort.CompareAndSwap(0, 20000+rand.Int32N(10000)); ; {
		port := int(nextPort.Add(1))
		if listener, err := net.Listen("tcp", addressOf(port)); err == nil {
			listener.Close()
			return port
		}
	}
}

func addressOf(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// certificate is a server's, for 127.0.0.1, and its own authority.
type certificate struct {
	pem               []byte
	certFile, keyFile string
	server, client    *tls.Config
}

func newCertificate(t *testing.T) certificate {
	key := testutil.Must(ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "broker"}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	c := certificate{certFile: filepath.Join(t.TempDir(), "tls.crt"), keyFile: filepath.Join(t.TempDir(), "tls.key")}
	c.pem = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: testutil.Must(x509.CreateCertificate(cryptorand.Reader, template, template, key.Public(), key))})
	must(t, os.WriteFile(c.certFile, c.pem, 0o600))
	must(t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testutil.Must(x509.MarshalPKCS8PrivateKey(key))}), 0o600))
	c.server = &tls.Config{Certificates: []tls.Certificate{testutil.Must(tls.LoadX509KeyPair(c.certFile, c.keyFile))}}
	c.client = testutil.Must(credentials.Secret{"ca.crt": c.pem}.TLS())
	return c
}

// secret has the line endings that an editor leaves.
func (c certificate) secret() credentials.Secret {
	return credentials.Secret{"username": []byte(username + "\n"), "password": []byte("\uFEFF" + password + "\r\n"), "ca.crt": c.pem}
}
