package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestGatewayClosesAnIdleConnectionBeforeItsServerWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPod("pod", "192.0.2.1:80", DefaultPodOptions, v1.ProtocolHTTP1)
		gatewaysEnd, serversEnd := net.Pipe()
		p.transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return gatewaysEnd, nil }
		go func() {
			if response, err := p.RoundTrip(testutil.Must(http.NewRequest(http.MethodPost, "http://pod/", nil))); err == nil {
				response.Body.Close()
			}
		}()
		requests := bufio.NewReader(serversEnd)
		testutil.Must(http.ReadRequest(requests))
		testutil.Must(io.WriteString(serversEnd, "HTTP/1.1 204 No Content\r\n\r\n"))

		// Half of the shortest time that servers wait leaves room for a slow network.
		testutil.Check(t, "SetReadDeadline()", nil, serversEnd.SetReadDeadline(time.Now().Add(time.Second/2)))
		if _, err := requests.ReadByte(); !errors.Is(err, io.EOF) {
			t.Errorf("ReadByte() = %v, want the connection closed", err)
		}
	})
}
