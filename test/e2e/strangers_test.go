//go:build e2e

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

const (
	agentClaimPort       = "8013"
	controllerDemandPort = "8443"
	gatewayPeerPort      = "8443"
)

func TestAgentRefusesAStrangersClaim(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	fn := build.Cold(build.Node("rightful", `export default () => process.env.HOSTNAME;`))
	s.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	request, warm := s.Route(fn), s.AwaitPods(cluster.InPool("node"), 1)[0]
	address := net.JoinHostPort(warm.Status.PodIP, agentClaimPort)

	const claim = `{"holder": {"function": "stranger"}, "timeout": 1000000000}`
	expectStrangersRefused(t, address, fmt.Sprintf("POST /claim HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", len(claim), claim))
	if reply := (call.Request{Address: address}).Post("/claim", claim).Do(t.Context()); reply.Succeeded() {
		t.Errorf("A claim in plain HTTP got %v", reply)
	}
	// A pod takes one claim in its life, so this shows that it took none of those.
	s.Expect(request, call.OK(warm.Name))
}

func TestControllerRefusesAStrangersDemand(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	controllers, err := s.Cluster.AwaitPods(t.Context(), cluster.SystemNamespace, cluster.OfComponent("controller"), cluster.Replicas)
	s.Must(err)
	for _, pod := range controllers {
		expectStrangersRefused(t, net.JoinHostPort(pod.Status.PodIP, controllerDemandPort), `{"gateway": "stranger"}`+"\n")
	}
}

func TestGatewayRefusesAStrangersForwarding(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	for _, pod := range awaitComponent(t.Context(), s, "gateway") {
		expectStrangersRefused(t, net.JoinHostPort(pod.Status.PodIP, gatewayPeerPort), "GET / HTTP/1.0\r\nX-Stoke-Service: team/hello\r\n\r\n")
	}
}

// expectStrangersRefused wants a TLS alert, since a closed port or a silent server would prove nothing.
func expectStrangersRefused(t *testing.T, address, message string) {
	t.Helper()
	for stranger, certificates := range map[string][]tls.Certificate{"no key": nil, "a key of its own": {selfSigned(t)}} {
		dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}}
		conn, err := dialer.DialContext(t.Context(), "tcp", address)
		if err == nil {
			_ = conn.SetDeadline(time.Now().Add(cluster.Patience))
			// In TLS 1.3 a client learns of its refusal only when it reads, and the write may have failed by then.
			_, _ = io.WriteString(conn, message)
			_, err = conn.Read(make([]byte, 1))
			conn.Close()
		}
		if err == nil || !strings.Contains(err.Error(), "remote error: tls") {
			t.Errorf("A client with %s got %v from %s, want a TLS alert", stranger, err, address)
		}
	}
}

func selfSigned(t *testing.T) tls.Certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}
