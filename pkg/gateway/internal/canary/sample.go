package canary

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
)

const grpcStatusHeader = "Grpc-Status"

// grpcServerErrors are UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE and DATA_LOSS. The
// other codes are to gRPC what 4xx is to HTTP.
var grpcServerErrors = sets.New("2", "4", "12", "13", "14", "15")

// sample is a call that counts in a trial.
type sample struct {
	trial *trial

	// The trial's lock guards these fields. since is when the call entered its current phase.
	phase call.Phase
	since time.Time
}

// Step implements call.Watcher.
func (s *sample) Step() string { return s.trial.step }

// Enter implements call.Watcher.
func (s *sample) Enter(phase call.Phase) {
	s.trial.mu.Lock()
	defer s.trial.mu.Unlock()
	if s.phase, s.since = phase, time.Now(); phase != call.Forwarded {
		s.trial.open[s] = struct{}{}
	}
}

// OnReply implements call.Hook.
func (s *sample) OnReply(c *call.Call, r call.Reply) {
	s.trial.mu.Lock()
	defer s.trial.mu.Unlock()
	delete(s.trial.open, s)
	switch {
	case s.phase == call.Forwarded:
		// The owning gateway counts the call, because only it knows when the call was sent to a pod.
	case c.IsStillWaiting():
		// One such call would otherwise count as a failure every few seconds.
	case r.Refusal != nil:
		s.countRefusal(r.Refusal)
	default:
		s.countResponse(c, r.Response)
	}
}

func (s *sample) countRefusal(refusal *reply.Refusal) {
	totals, waited := &s.trial.settled, time.Since(s.since)
	switch {
	case s.phase == call.Routed && refusal != reply.ErrTargetMissing:
		// A policy has refused the call, which says nothing about the target.
	case refusal.IsClientsFault() && s.phase == call.InPod:
		totals.Abandoned.Add(waited, 1)
	case refusal.IsClientsFault():
		totals.Queued.Add(waited, 1)
	case s.phase == call.InPod:
		totals.Failed.Add(waited, 1)
	default:
		// The wait for a pod is not the target's latency.
		totals.Failed.Add(0, 1)
	}
}

// countResponse counts a reply as it starts, since a stream may outlast the step. If the reply then ends badly, it is
// moved to the failures.
func (s *sample) countResponse(c *call.Call, response *http.Response) {
	t, latency := s.trial, time.Since(s.since)
	if response.StatusCode >= http.StatusInternalServerError || grpcServerErrors.Has(response.Header.Get(grpcStatusHeader)) {
		t.settled.Failed.Add(latency, 1)
		return
	}
	t.settled.Succeeded.Add(latency, 1)
	// An upgraded connection may end in any way.
	if response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = &watchedBody{ReadCloser: response.Body, call: c, response: response, onFailure: sync.OnceFunc(func() {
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
	call      *call.Call
	response  *http.Response
	onFailure func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		if grpcServerErrors.Has(b.response.Trailer.Get(grpcStatusHeader)) {
			b.onFailure()
		}
	} else if err != nil && !b.call.IsClientsFault(b.response.Request.Context()) {
		b.onFailure()
	}
	return n, err
}
