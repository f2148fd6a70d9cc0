package gateway

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/internal/testutil"
)

// reply is what a caller sees. Error is the gateway's reason, or the client's own error.
type reply struct {
	Status      int
	Error, Body string
}

func ok(body string) reply { return reply{Status: http.StatusOK, Body: body} }

func replyOf(response *http.Response, err error) reply {
	if err != nil {
		return reply{Error: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{Error: err.Error()}
	}
	if reason := response.Header.Get("X-Stoke-Error"); reason != "" {
		return reply{Status: response.StatusCode, Error: reason}
	}
	return reply{Status: response.StatusCode, Body: string(body)}
}

func (f *fixture) request(method, path string, body io.Reader) *http.Request {
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	f.t.Cleanup(cancel)
	return testutil.Must(http.NewRequestWithContext(ctx, method, f.public.URL+path, body))
}

func (f *fixture) do(r *http.Request) reply { return replyOf(f.public.Client().Do(r)) }
func (f *fixture) get(path string) reply    { return f.do(f.request(http.MethodGet, path, nil)) }

// open returns as soon as the reply starts.
func (f *fixture) open(r *http.Request) *incoming {
	f.t.Helper()
	response, err := f.public.Client().Do(r)
	if err != nil {
		f.t.Fatal("Do() =", err)
	}
	f.t.Cleanup(func() { response.Body.Close() })
	return &incoming{response, bufio.NewReader(response.Body)}
}

type incoming struct {
	*http.Response
	*bufio.Reader
}

func (f *fixture) start(r *http.Request) <-chan reply {
	result := make(chan reply, 1)
	go func() { result <- f.do(r) }()
	return result
}

func (f *fixture) startGet(path string) <-chan reply {
	return f.start(f.request(http.MethodGet, path, nil))
}

// connection sends requests as they are written, which net/http's client would not.
type connection struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

func (f *fixture) dial() *connection { return f.dialAt(f.public) }

func (f *fixture) dialAt(server *httptest.Server) *connection {
	conn := testutil.Must(net.Dial("tcp", server.Listener.Addr().String()))
	f.t.Cleanup(func() { conn.Close() })
	testutil.Check(f.t, "SetDeadline()", nil, conn.SetDeadline(time.Now().Add(patience)))
	return &connection{conn, f.t, bufio.NewReader(conn)}
}

// send writes a request with no body, and returns the reply's header too.
func (c *connection) send(line string, headers ...string) (reply, http.Header) {
	c.t.Helper()
	return c.sendRaw(strings.Join(append([]string{line + " HTTP/1.1", "Host: Example.com:8080"}, headers...), "\r\n") + "\r\n\r\n")
}

func (c *connection) sendRaw(text string) (reply, http.Header) {
	c.t.Helper()
	testutil.Must(io.WriteString(c, text))
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		c.t.Fatal("ReadResponse() =", err)
	}
	defer response.Body.Close()
	if response.Close {
		response.Header.Set("Connection", "close") // ReadResponse takes it out.
	}
	return replyOf(response, nil), response.Header
}
