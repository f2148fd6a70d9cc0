package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const grpcStatusHeader = "Grpc-Status"

// grpcServerErrors are UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE and DATA_LOSS. The
// other codes are to gRPC what 4xx is to HTTP.
var grpcServerErrors = sets.New("2", "4", "12", "13", "14", "15")

// sample is a call that counts in a trial. For any other call it is nil, and its methods do nothing.
type sample struct {
	trial *trial

	// These are under the trial's lock.
	since time.Time
	inPod bool
}

// queue records that the call waits for a pod, and send that a pod has it.
func (s *sample) queue() { s.await(false) }
func (s *sample) send()  { s.await(true) }

func (s *sample) await(inPod bool) {
	if s == nil {
		return
	}
	s.trial.mu.Lock()
	defer s.trial.mu.Unlock()
	s.since, s.inPod = time.Now(), inPod
	s.trial.open[s] = struct{}{}
}

// label tells a peer which step the call counts in.
func (s *sample) label(header http.Header) {
	if s != nil {
		header.Set(stepHeader, s.trial.step)
	}
}

// refused counts a call that ends with no reply from the target, unless that was the client's doing.
func (s *sample) refused(byClient bool) {
	if s == nil {
		return
	}
	t := s.trial
	t.mu.Lock()
	defer t.mu.Unlock()
	_, isOpen := t.open[s]
	delete(t.open, s)
	switch waited := time.Since(s.since); {
	case byClient && s.inPod:
		t.settled.Abandoned.Add(waited, 1)
	case byClient && isOpen:
		t.settled.Queued.Add(waited, 1)
	case byClient:
	case s.inPod:
		t.settled.Failed.Add(waited, 1)
	default:
		t.settled.Failed.Add(0, 1)
	}
}

// replied counts a reply as it starts, since a stream may outlast the step. If it ends badly, it is counted anew.
func (s *sample) replied(response *http.Response) {
	if s == nil {
		return
	}
	t := s.trial
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, s)
	latency := time.Since(s.since)
	if response.StatusCode >= http.StatusInternalServerError || grpcServerErrors.Has(response.Header.Get(grpcStatusHeader)) {
		t.settled.Failed.Add(latency, 1)
		return
	}
	t.settled.Succeeded.Add(latency, 1)
	// An upgraded connection may end in any way.
	if response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = &watchedBody{ReadCloser: response.Body, response: response, onFailure: sync.OnceFunc(func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.settled.Succeeded.Add(latency, -1)
			t.settled.Failed.Add(latency, 1)
		})}
	}
}

// watchedBody notices a reply that breaks off, or whose trailers have a gRPC server error.
type watchedBody struct {
	io.ReadCloser
	response  *http.Response
	onFailure func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		if grpcServerErrors.Has(b.response.Trailer.Get(grpcStatusHeader)) {
			b.onFailure()
		}
	} else if err != nil && !isClientsFault(b.response.Request) {
		b.onFailure()
	}
	return n, err
}

// isClientsFault reports whether the client has hung up, or sent a body that cannot be read.
func isClientsFault(r *http.Request) bool {
	if body := callOf(r).body; body != nil && body.broken.Load() {
		return true
	}
	cause := context.Cause(r.Context())
	return cause != nil && !errors.Is(cause, errTimeout)
}
