package agent

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/loader"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// fakeImage is a server whose restarts a test simulates, by changing the table of sockets that the agent reads.
type fakeImage struct {
	port  int
	inode atomic.Int32
}

func newFakeImage(t *testing.T, handler http.HandlerFunc) *fakeImage {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &fakeImage{port: server.Listener.Addr().(*net.TCPAddr).Port}
}

func (f *fakeImage) Open(name string) (fs.File, error) {
	line := fmt.Sprintf("0: 00000000:%04X 00000000:0000 0A 0:0 0:0 0 65532 0 %d 1\n", f.port, f.inode.Load())
	return fstest.MapFS{"net/tcp6": {Data: []byte(line)}}.Open(name)
}

// attach returns a pod with a newly started agent.
func (f *fakeImage) attach(version int32) (*pod, *fissionImage) {
	p := newPod("uid", directories{stage: &stage{}})
	image := newFissionImage(&claim.Fission{Version: version, Namespace: "team"}, func() *claim.Holder {
		return &claim.Holder{Function: "hello", FunctionUID: "hello-uid"}
	})
	image.port, image.proc = f.port, f
	p.adopt(image)
	return p, image
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), time.Millisecond, 20*time.Second, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
		t.Fatal("Gave up waiting until", what)
	}
}

func TestFissionLoadCall(t *testing.T) {
	for version, want := range map[int32]string{
		1: "POST /specialize text/plain ",
		3: `POST /v2/specialize application/json {"FunctionMetadata":{"name":"hello","namespace":"team","uid":"hello-uid"},` +
			`"envVersion":3,"filepath":"/userfunc/deployarchive","functionName":"","url":""}`,
	} {
		got := make(chan string, 1)
		_, image := newFakeImage(t, func(w http.ResponseWriter, r *http.Request) {
			got <- fmt.Sprint(r.Method, " ", r.URL, " ", r.Header.Get("Content-Type"), " ", string(testutil.Must(io.ReadAll(r.Body))))
			w.WriteHeader(http.StatusAccepted)
		}).attach(version)
		check(t, "Load()", nil, image.Load(t.Context(), loader.Order{}))
		check(t, "The call", want, <-got)
	}
}

func TestFissionLoadFailures(t *testing.T) {
	for _, test := range []struct {
		status     int
		body, want string
	}{
		{500, "no such export\n  at load", "answered 500 to POST /v2/specialize: no such export"},
		{500, "<!doctype html>", "only the pod's log says why"},
		{404, "", "check the Environment's fission.version"},
		{302, "", "answered 302"},
		{0, "", "it may have crashed"},
	} {
		_, image := newFakeImage(t, func(w http.ResponseWriter, _ *http.Request) {
			if test.status == 0 {
				panic(http.ErrAbortHandler)
			}
			http.Error(w, test.body, test.status)
		}).attach(2)
		checkError(t, image.Load(t.Context(), loader.Order{}), test.want)
	}
}

func TestWarmFissionPodTakesNoClaimOnceItsImageHasGone(t *testing.T) {
	fake := newFakeImage(t, nil)
	p, image := fake.attach(2)
	check(t, "warmUp()", nil, p.warmUp(t.Context(), image))
	check(t, "Ready", true, p.awaitReady(t.Context()))
	fake.inode.Add(1)
	check(t, "Ready, and claimed", []bool{false, false}, []bool{p.awaitReady(t.Context()), p.reserve(claim.Holder{})})
}

func TestRestartedFissionImageIsLoadedAgain(t *testing.T) {
	// Each load waits for the test to give it a status.
	statuses, record := make(chan int), filepath.Join(t.TempDir(), "loaded")
	fake := newFakeImage(t, func(w http.ResponseWriter, _ *http.Request) {
		select {
		case status := <-statuses:
			w.WriteHeader(status)
		case <-t.Context().Done():
		}
	})
	ended := make(chan error, 1)
	startAgent := func(ctx context.Context) (isConfirmed func() bool) {
		p, image := fake.attach(1)
		go func() { ended <- p.keepLoaded(ctx, image, "", record) }()
		return func() bool { return p.confirm("uid") }
	}

	ctx, stopAgent := context.WithCancel(t.Context())
	isConfirmed := startAgent(ctx)
	for range 2 {
		check(t, "Confirmed while empty", false, isConfirmed())
		statuses <- http.StatusOK
		eventually(t, "the loaded image is confirmed", isConfirmed)
		fake.inode.Add(1)
	}
	statuses <- http.StatusOK
	eventually(t, "the loaded image is confirmed", isConfirmed)

	stopAgent()
	<-ended
	isConfirmed = startAgent(t.Context())
	eventually(t, "a new agent confirms it, with no second load", isConfirmed)

	fake.inode.Add(1)
	statuses <- http.StatusInternalServerError
	checkError(t, <-ended, "has failed")
	check(t, "Confirmed after a failure", false, isConfirmed())
}
