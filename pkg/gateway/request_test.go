package gateway

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/uuid"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// eachWay runs a test through one gateway, and through two, since forwarding must change nothing.
func eachWay(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *fixture)) {
	t.Run("direct", func(t *testing.T) {
		f := newFixture(t)
		f.expose(function("fn"), f.pod("pod", handler))
		test(t, f)
	})
	t.Run("forwarded", func(t *testing.T) {
		sks := function("fn", hardLimit(10))
		forwarder, owner := newPair(t, sks)
		owner.set(sks, owner.pod("pod", handler))
		test(t, forwarder)
	})
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A short body fails the caller's comparison.
	w.Write(body)
}

func TestHostPathAndQuery(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) { w.Write([]byte(r.Host + " " + r.RequestURI)) }
	eachWay(t, handler, func(t *testing.T, f *fixture) {
		for _, target := range []string{
			"/", "/a/", "/a//b", "//a/b", "//a%2Fb", "/a%2Fb/%2f", "/a|b/{c}", "/a%2Fb|c", "/a;v=1/b", "/%41%20+", "/...",
			"/?", "/?b=2&a=1&a", "/?a=1;b=2", "/?q=%zz|%2F+", "/?next=/../x",
		} {
			got, _ := f.dial().send("GET " + target)
			testutil.Check(t, target, ok("Example.com:8080 "+target), got)
		}

		// After //, net/http cannot send a plain |. Escaping it keeps the path's meaning; unescaping %2F would not.
		got, _ := f.dial().send("GET //a%2Fb|c")
		testutil.Check(t, "//a%2Fb|c", "Example.com:8080 //a%2Fb|c", strings.ReplaceAll(got.Body, "%7C", "|"))

		f.route("fn", v1.HTTPTriggerSpec{Prefix: "/api", StripPrefix: true})
		for target, want := range map[string]string{"/api?q": "/?q", "/api/a%2Fb": "/a%2Fb", "/api//a": "//a", "http://Example.com:8080/api/a": "/a"} {
			got, _ := f.dial().send("GET " + target)
			testutil.Check(t, target, ok("Example.com:8080 "+want), got)
		}
	})
}

func TestBody(t *testing.T) {
	body := make([]byte, 1<<18)
	testutil.Must(rand.NewChaCha8([32]byte{}).Read(body))
	eachWay(t, echo, func(t *testing.T, f *fixture) {
		for name, reader := range map[string]io.Reader{"with a length": bytes.NewReader(body), "chunked": bytes.NewBuffer(body)} {
			r := f.request(http.MethodPost, "/", reader)
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			if name == "chunked" {
				r.ContentLength = -1
			}
			if got := f.do(r); got != ok(string(body)) {
				t.Errorf("A body %s came back changed: status %d, error %q, %d bytes", name, got.Status, got.Error, len(got.Body))
			}
		}
	})
}

func TestRequestHeaders(t *testing.T) {
	claims := []string{"X-Forwarded-For: 192.0.2.1", "X-Forwarded-Host: front", "X-Forwarded-Proto: https", "X-Forwarded-Port: 443", "Forwarded: for=192.0.2.1"}
	for _, test := range []struct {
		name, trusted string
		send          []string
		want          map[string]string // besides the usual
	}{{
		name: "the client's own pass",
		send: []string{"Authorization: Bearer t", "Accept-Encoding: br", "X-Stoker: 1"},
		want: map[string]string{"Authorization": "Bearer t", "Accept-Encoding": "br", "X-Stoker": "1"},
	}, {
		name: "X-Stoke-* cannot be forged",
		send: []string{"X-Stoke-Param-User-Id: root", "x-stoke-param-role: admin", "X_Stoke_Param_User_Id: root", "X-Stoke_Param-A: 1", "X-Stoke-Service: team/other"},
	}, {
		name: "nor by a trusted proxy", trusted: "127.0.0.0/8",
		send: []string{"X-Stoke-Param-Role: admin"},
	}, {
		name: "Connection removes only the client's own",
		send: []string{"Connection: X-Stoke-Param-User-Id, X-Stoke-Service, X-Forwarded-For, X-Request-Id, X-Hop", "X-Hop: 1"},
	}, {
		name: "no proxy is trusted by default",
		send: append([]string{"X_Forwarded_For: 192.0.2.1"}, claims...),
	}, {
		name: "a proxy outside the ranges", trusted: "10.0.0.0/8",
		send: claims,
	}, {
		name: "a trusted proxy", trusted: "127.0.0.0/8",
		send: claims,
		want: map[string]string{
			"X-Forwarded-For": "192.0.2.1, 127.0.0.1", "X-Forwarded-Host": "front", "X-Forwarded-Proto": "https",
			"X-Forwarded-Port": "443", "Forwarded": "for=192.0.2.1",
		},
	}} {
		t.Run(test.name, func(t *testing.T) {
			seen := make(chan http.Header, 1)
			eachWay(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header }, func(t *testing.T, f *fixture) {
				if test.trusted != "" {
					f.settings.TrustedProxies = []netip.Prefix{netip.MustParsePrefix(test.trusted)}
				}
				f.route("fn", v1.HTTPTriggerSpec{Path: "/users/{user_id}"})
				f.dial().send("GET /users/a%0D%0Ab", append(test.send, "X-Request-Id: id")...)

				want := http.Header{
					"X-Request-Id": {"id"}, "X-Stoke-Param-User-Id": {"a%0D%0Ab"},
					"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {"Example.com:8080"}, "X-Forwarded-Proto": {"http"},
				}
				for name, value := range test.want {
					want.Set(name, value)
				}
				testutil.Check(t, "The function's headers", want, receive(t, seen))
			})
		})
	}
}

func TestRequestIDIsMadeWhenMissingOrTooLong(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) { w.Write([]byte(r.Header.Get("X-Request-Id"))) }
	eachWay(t, handler, func(t *testing.T, f *fixture) {
		seen := map[string]bool{}
		for _, headers := range [][]string{nil, nil, {"X-Request-Id: " + strings.Repeat("x", 1000)}} {
			got, header := f.dial().send("GET /", headers...)
			if uuid.Validate(got.Body) != nil || seen[got.Body] {
				t.Errorf("The function got the ID %q, want a new UUID", got.Body)
			}
			seen[got.Body] = true
			testutil.Check(t, "The reply's ID", []string{got.Body}, header["X-Request-Id"])
		}
	})
}

func TestReplyHeaders(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/after-early-hints" {
			w.WriteHeader(http.StatusEarlyHints)
		}
		w.Header()["Content-Type"] = r.URL.Query()["type"]
		w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
		w.Header().Set("X-Stoke-Error", "forged")
		w.WriteHeader(http.StatusTeapot)
		w.Write([]byte("<html>"))
	}
	eachWay(t, handler, func(t *testing.T, f *fixture) {
		for path, want := range map[string][]string{"/": nil, "/?type=text/csv": {"text/csv"}, "/after-early-hints": nil} {
			got := f.open(f.request(http.MethodGet, path, nil))
			testutil.Check(t, "Content-Type of "+path, want, got.Header["Content-Type"])
			testutil.Check(t, "Set-Cookie of "+path, []string{"a=1", "b=2"}, got.Header["Set-Cookie"])
			testutil.Check(t, path, reply{Status: http.StatusTeapot, Body: "<html>"}, replyOf(got.Response, nil))
		}
	})
}

func TestTrailers(t *testing.T) {
	// The client ends its body only once the function has the request, so no trailer is known early.
	arrived := make(chan struct{}, 1)
	handler := func(w http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		w.Header().Set("Trailer", "X-Echo")
		echo(w, r)
		w.Header().Set("X-Echo", "got "+r.Trailer.Get("X-Checksum"))
	}
	eachWay(t, handler, func(t *testing.T, f *fixture) {
		c := f.dial()
		testutil.Must(io.WriteString(c, "POST / HTTP/1.1\r\nHost: a\r\nTrailer: X-Checksum\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n"))
		receive(t, arrived)
		testutil.Must(io.WriteString(c, "0\r\nX-Checksum: 42\r\n\r\n"))
		response, err := http.ReadResponse(c.reader, nil)
		if got := replyOf(response, err); got != ok("hi") {
			t.Fatal("Reply =", got)
		}
		testutil.Check(t, "Trailer", http.Header{"X-Echo": {"got 42"}}, response.Trailer)
	})
}

func TestStrippedPrefixIsToldToTheFunction(t *testing.T) {
	for _, test := range []struct{ name, trusted, prefix, want string }{
		{"as the client escaped it", "", "/shops/{name}", "/shops/a%20b"},
		{"after that of a trusted proxy", "127.0.0.0/8", "/shops", "/front/shops"},
		{"unless nothing was stripped", "", "/", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			eachWay(t, func(w http.ResponseWriter, r *http.Request) { w.Write([]byte(r.Header.Get("X-Forwarded-Prefix"))) }, func(t *testing.T, f *fixture) {
				if test.trusted != "" {
					f.settings.TrustedProxies = []netip.Prefix{netip.MustParsePrefix(test.trusted)}
				}
				f.route("fn", v1.HTTPTriggerSpec{Prefix: test.prefix, StripPrefix: true})
				got, _ := f.dial().send("GET /shops/a%20b/cart", "X-Forwarded-Prefix: /front/")
				testutil.Check(t, "Reply", ok(test.want), got)
			})
		})
	}
}

func TestClientGetsOneContinue(t *testing.T) {
	eachWay(t, echo, func(t *testing.T, f *fixture) {
		c := f.dial()
		got, _ := c.send("POST /", "Expect: 100-continue", "Content-Length: 4")
		testutil.Check(t, "The first reply", reply{Status: http.StatusContinue}, got)
		got, _ = c.sendRaw("body")
		testutil.Check(t, "The second", ok("body"), got)
	})
}

func TestPreflightReachesTheFunction(t *testing.T) {
	f := newFixture(t)
	f.set(function("fn"), f.namedPod("pod"))
	f.route("fn", v1.HTTPTriggerSpec{Path: "/orders", Methods: []string{http.MethodPost}})
	got, _ := f.dial().send("OPTIONS /orders", "Origin: https://shop", "Access-Control-Request-Method: POST")
	testutil.Check(t, "Reply", ok("pod"), got)
}
