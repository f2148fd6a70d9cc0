package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/storage/storagetest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

var team = storage.Namespace{Name: namespace, UID: "team-uid"}

// asyncFixture is a gateway with a store, which owns every queue once it dispatches.
type asyncFixture struct {
	*fixture
	nats  *storagetest.NATS
	calls storage.CallView
}

func newAsyncFixture(t *testing.T) *asyncFixture {
	f := withStore(newOffline(t, "gateway"), storagetest.Start(t, 1, nil))
	f.dispatch()
	return f
}

func withStore(f *fixture, nats *storagetest.NATS) *asyncFixture {
	namespaces := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for _, name := range []string{namespace, "other"} {
		testutil.CheckError(f.t, namespaces.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name + "-uid")}}), "")
	}
	f.backlog.Store, f.backlog.Namespaces = nats.Store("ours"), corev1listers.NewNamespaceLister(namespaces)
	f.setPeers(f.name)
	return &asyncFixture{fixture: f.listen(), nats: nats, calls: f.backlog.In(team)}
}

// dispatch returns a function that terminates the dispatcher and waits for it, and one that ends it as a crash would.
func (f *asyncFixture) dispatch() (terminate, crash func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	terminating := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { f.dispatcher.Run(ctx, terminating) })
	f.t.Cleanup(running.Wait)
	return func() { close(terminating); running.Wait() }, func() { cancel(); running.Wait() }
}

// asyncFunction retries with no pause to speak of.
func asyncFunction(name string, edit func(*v1.AsyncSpec)) *v1.ServerlessService {
	sks := function(name)
	sks.Spec.Async = &v1.AsyncSpec{Retry: v1.RetrySpec{Attempts: new(int32(3)), Backoff: "1ms"}}
	if edit != nil {
		edit(sks.Spec.Async)
	}
	return sks
}

// answer is a reply with its headers.
type answer struct {
	reply
	header http.Header
}

// send makes a request by name if the host is one, and otherwise by route.
func (f *asyncFixture) send(method, host, target string, body io.Reader, headers ...string) answer {
	server := f.public
	if strings.Count(host, ".") == 1 {
		server = f.activator
	}
	request := testutil.Must(http.NewRequestWithContext(f.t.Context(), method, server.URL+target, body))
	request.Host = host
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := server.Client().Transport.RoundTrip(request)
	if err != nil {
		return answer{reply: replyOf(nil, err)}
	}
	return answer{replyOf(response, nil), response.Header}
}

// accepted is what a caller has from a 202.
type accepted struct {
	callapi.Ref
	host, location string
}

func (f *asyncFixture) accept(host, target, body string, headers ...string) accepted {
	f.t.Helper()
	a := f.send(http.MethodPost, host, target, strings.NewReader(body), append(headers, "X-Stoke-Async: true")...)
	if a.Status != http.StatusAccepted {
		f.t.Fatalf("The reply is %v, want a 202", a.reply)
	}
	function, _, _ := strings.Cut(host, ".")
	return accepted{callapi.Ref{Function: function, ID: a.header.Get(stoke.CallIDHeader)}, host, a.header.Get("Location")}
}

func (f *asyncFixture) call(function, body string, headers ...string) accepted {
	f.t.Helper()
	return f.accept(function+"."+namespace, "/", body, headers...)
}

func (f *asyncFixture) read(call accepted) answer {
	return f.send(http.MethodGet, call.host, call.location, nil)
}

func (f *asyncFixture) await(call accepted, state callapi.State) (last answer) {
	f.t.Helper()
	eventually(f.t, "the call is "+string(state), func() bool {
		last = f.read(call)
		return last.header.Get(stoke.CallStateHeader) == string(state)
	})
	return last
}

func (f *asyncFixture) awaitCounts(function string, want callapi.Counts) {
	f.t.Helper()
	storagetest.Eventually(f.t.(*testing.T), "the counts", func() error {
		all, err := f.calls.Counts(f.t.Context())
		got := all[function]
		if got.WaitingSince = want.WaitingSince; err == nil && got != want {
			err = fmt.Errorf("they are %+v, want %+v", got, want)
		}
		return err
	})
}

// run is a request that a pod has been sent.
type run struct {
	*http.Request
	body string
}

func (r run) attempt() string {
	return r.Header.Get(stoke.CallIDHeader) + "/" + r.Header.Get(stoke.AttemptHeader)
}

// serve gives a service a pod that reports each request before it answers.
func (f *asyncFixture) serve(sks *v1.ServerlessService, answer func(http.ResponseWriter, run)) <-chan run {
	runs := make(chan run, 1000)
	f.set(sks, f.pod(sks.Name, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		runs <- run{r, string(body)}
		answer(w, run{r, string(body)})
	}))
	return runs
}

func echoing(w http.ResponseWriter, r run) { w.Write([]byte(r.body)) }

func failing(status int) func(http.ResponseWriter, run) {
	return func(w http.ResponseWriter, _ run) {
		w.WriteHeader(status)
		w.Write([]byte("no"))
	}
}

// untilClosed holds each request until the channel is closed, or its client leaves.
func untilClosed(release <-chan struct{}) func(http.ResponseWriter, run) {
	return func(w http.ResponseWriter, r run) {
		select {
		case <-release:
			echoing(w, r)
		case <-r.Context().Done():
		}
	}
}
