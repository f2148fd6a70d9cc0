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

	"github.com/google/go-cmp/cmp"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

func TestGatewayClosesAnIdleConnectionBeforeItsServerWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPod("pod", "192.0.2.1:80", DefaultPodOptions, v1.ProtocolHTTP1)
		gatewaysEnd, serversEnd := net.Pipe()
		p.transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return gatewaysEnd, nil }
		go func() {
			if response, err := p.RoundTrip(must(http.NewRequest(http.MethodPost, "http://pod/", nil))); err == nil {
				response.Body.Close()
			}
		}()
		requests := bufio.NewReader(serversEnd)
		must(http.ReadRequest(requests))
		must(io.WriteString(serversEnd, "HTTP/1.1 204 No Content\r\n\r\n"))

		// Half of the shortest time that servers wait leaves room for a slow network.
		check(t, "SetReadDeadline()", nil, serversEnd.SetReadDeadline(time.Now().Add(time.Second/2)))
		if _, err := requests.ReadByte(); !errors.Is(err, io.EOF) {
			t.Errorf("ReadByte() = %v, want the connection closed", err)
		}
	})
}

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want, +got):\n%s", what, diff)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
