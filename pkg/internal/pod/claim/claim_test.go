package claim

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stoke.dev/stoke/pkg/internal/trust/identity"
)

var controller, agent, stranger = newIdentity(), newIdentity(), newIdentity()

func newIdentity() *identity.Identity {
	i, err := identity.New(identity.NewSeed())
	if err != nil {
		panic(err)
	}
	return i
}

// serve returns the controller's client of a server, and the count of its connections. A nil config is plain text.
func serve(t *testing.T, config *tls.Config, handler http.HandlerFunc) (*Client, *atomic.Int32) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context { connections.Add(1); return ctx }
	if config != nil {
		server.Listener = tls.NewListener(server.Listener, config)
	}
	server.Start()
	t.Cleanup(server.Close)
	client := NewClient(server.Listener.Addr().String(), controller.TLS(agent.Public))
	t.Cleanup(client.Close)
	return client, &connections
}

func TestClaimFollowsACheckOnOneConnection(t *testing.T) {
	sent := &Request{Holder: Holder{Function: "fn"}, Secrets: Files{"db/key": {0, 0xff}}, Env: map[string]string{"A": "b"}, Timeout: time.Minute}
	client, connections := serve(t, agent.TLS(controller.Public), func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.Write([]byte("{}"))
			return
		}
		var got Request
		if err := json.NewDecoder(r.Body).Decode(&got); err != nil || !cmp.Equal(sent, &got) {
			t.Errorf("The agent got %+v, %v, want %+v", got, err, sent)
		}
		w.Write([]byte(`{"holder": {"function": "fn"}, "failure": {"message": "bad code"}}`))
	})

	if got, err := client.State(t.Context()); err != nil || got != (State{}) {
		t.Errorf("State() = %+v, %v, want an empty pod", got, err)
	}
	got, err := client.Claim(t.Context(), sent)
	if diff := cmp.Diff(State{Holder: &sent.Holder, Failure: &Failure{Message: "bad code"}}, got); err != nil || diff != "" {
		t.Errorf("Claim() = %v, (-want, +got):\n%s", err, diff)
	}
	if n := connections.Load(); n != 1 {
		t.Errorf("Connections = %d, want 1", n)
	}
}

func TestOnlyAConflictMeansTaken(t *testing.T) {
	for status, want := range map[int]string{http.StatusConflict: "taken", http.StatusBadRequest: "400 Bad Request: {", http.StatusOK: "JSON"} {
		client, _ := serve(t, agent.TLS(controller.Public), func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "{", status) })
		_, err := client.Claim(t.Context(), &Request{Timeout: time.Minute})
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrTaken) != (status == http.StatusConflict) {
			t.Errorf("Claim() after a %d = %v, want an error with %q", status, err, want)
		}
	}
}

func TestSilentAgentDoesNotHoldAClaim(t *testing.T) {
	t.Parallel()
	client, _ := serve(t, agent.TLS(controller.Public), func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := client.Claim(ctx, &Request{Timeout: time.Hour}); err == nil || ctx.Err() != nil {
		t.Errorf("Claim() = %v, want the client to give up by itself", err)
	}
}

func TestClaimReachesNoStranger(t *testing.T) {
	for name, config := range map[string]*tls.Config{
		"another pod":                  stranger.TLS(controller.Public),
		"an agent of another instance": agent.TLS(stranger.Public),
		"plain text":                   nil,
	} {
		client, _ := serve(t, config, func(http.ResponseWriter, *http.Request) { t.Error("The claim reached", name) })
		if _, err := client.Claim(t.Context(), &Request{Timeout: time.Minute}); err == nil {
			t.Error("Claim() succeeded with", name)
		}
	}
}
