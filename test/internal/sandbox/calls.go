package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const maxFailuresShown = 10

// Host returns a host that no other test uses.
func (s *Sandbox) Host(name string) string { return cluster.Host(s.Namespace, name) }

// Gateway returns a call to the gateway Service.
func (s *Sandbox) Gateway(host string) call.Request {
	return call.Request{Address: s.Cluster.Gateway, Host: host}
}

// GatewayPods returns each gateway's own address, for Request.Via.
func (s *Sandbox) GatewayPods() []string {
	s.t.Helper()
	addresses, err := s.Cluster.GatewayPods(s.t.Context())
	s.Must(err)
	return addresses
}

// Service returns a call to a Service's cluster IP. kube-proxy learns of a new one late, so start with AwaitReply.
func (s *Sandbox) Service(name string) call.Request {
	s.t.Helper()
	address, err := s.Cluster.ServiceAddress(s.t.Context(), s.Namespace, name)
	s.Must(err)
	return call.Request{Address: address}
}

// Route returns a call that every gateway sends to a Function or ServerlessService. It wakes nothing.
func (s *Sandbox) Route(target cluster.Object) call.Request {
	s.t.Helper()
	request, err := s.Cluster.Route(s.t.Context(), target)
	s.Must(err)
	return request
}

// AllowAsync returns an async call by a route that Route has made.
func (s *Sandbox) AllowAsync(target cluster.Object, route call.Request) call.Request {
	s.t.Helper()
	request, err := s.Cluster.AllowAsync(s.t.Context(), target, route)
	s.Must(err)
	return request
}

// Accept makes an async call, and returns a request for its Location.
func (s *Sandbox) Accept(request call.Request) call.Request {
	s.t.Helper()
	reply := request.Do(s.t.Context())
	if reply.Status != http.StatusAccepted {
		s.t.Fatalf("%v: the reply is %v, want a 202", request, reply)
	}
	return request.LocationOf(reply)
}

// AwaitCallState returns what a Location answers once its call is in the state.
func (s *Sandbox) AwaitCallState(location call.Request, state string) (reply call.Reply) {
	s.t.Helper()
	s.Await(location.String()+" to be "+state, func() error {
		if reply = location.Do(s.t.Context()); reply.Header.Get("X-Stoke-Call-State") != state {
			return errors.New(reply.String())
		}
		return nil
	})
	return reply
}

// Expect makes one call, which must have the outcome.
func (s *Sandbox) Expect(request call.Request, want call.Outcome) call.Reply {
	s.t.Helper()
	reply := request.Do(s.t.Context())
	if err := reply.Check(want); err != nil {
		s.t.Fatalf("%v: %v", request, err)
	}
	return reply
}

// Decode reads the JSON of a reply that must be a 200.
func (s *Sandbox) Decode(reply call.Reply, into any) {
	s.t.Helper()
	if !reply.Succeeded() {
		s.t.Fatalf("The reply is %v, want a 200", reply)
	}
	if err := json.Unmarshal([]byte(reply.Body), into); err != nil {
		s.t.Fatalf("The reply is %v: %v", reply, err)
	}
}

// AwaitReply repeats a call until it has the outcome.
func (s *Sandbox) AwaitReply(request call.Request, want call.Outcome) {
	s.t.Helper()
	s.Await("the reply to "+request.String(), func() error { return request.Do(s.t.Context()).Check(want) })
}

// AwaitAtEveryGateway repeats a call at each gateway until all give the outcome.
func (s *Sandbox) AwaitAtEveryGateway(request call.Request, want call.Outcome) {
	s.t.Helper()
	s.Must(s.Cluster.AwaitAtEveryGateway(s.t.Context(), request, want))
}

// StartLoad returns once the load is under way. It stops with the test at the latest.
func (s *Sandbox) StartLoad(request call.Request, callers int) *call.Load {
	s.t.Helper()
	return s.StartMixedLoad([]call.Request{request}, callers)
}

// StartMixedLoad is StartLoad with callers that take the requests in turn.
func (s *Sandbox) StartMixedLoad(requests []call.Request, callers int) *call.Load {
	s.t.Helper()
	load := call.StartLoad(s.t.Context(), callers, requests...)
	s.t.Cleanup(func() { load.Stop() })
	s.AwaitSuccesses(load, 1)
	return load
}

// AwaitSuccesses waits until count more of the load's calls have succeeded.
func (s *Sandbox) AwaitSuccesses(load *call.Load, count int) {
	s.t.Helper()
	before, _ := load.Counts()
	s.Await(fmt.Sprint(count, " more calls to succeed"), func() error {
		if successes, failures := load.Counts(); successes < before+count {
			return fmt.Errorf("%d more successes, and %d failures in all", successes-before, failures)
		}
		return nil
	})
}

// ExpectNoFailure checks that the load is still being served, and stops it. No call may have failed.
func (s *Sandbox) ExpectNoFailure(load *call.Load) {
	s.t.Helper()
	s.AwaitSuccesses(load, 1)
	if failures := load.Stop(); len(failures) > 0 {
		s.t.Errorf("%d calls failed, starting with %v", len(failures), failures[:min(len(failures), maxFailuresShown)])
	}
}
