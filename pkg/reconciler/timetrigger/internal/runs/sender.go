package runs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const (
	dialTimeout     = 3 * time.Second
	maxRefusalBytes = 512
)

// Sender delivers runs through the gateways, which wake the target and hold it to its timeouts.
type Sender struct {
	transport http.RoundTripper
	backoff   wait.Backoff
	tracer    trace.Tracer

	// margin lets a gateway be the one to say that the time is up.
	margin time.Duration
}

// NewSender takes a function that returns the activator's addresses on the gateways that are ready.
func NewSender(gateways func() []string) *Sender {
	return &Sender{
		// With no http.Client, no redirect is followed. With no connection reused, net/http repeats nothing.
		transport: &http.Transport{
			DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dialAny(ctx, gateways()) },
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: routes.MaxReplyHeaderBytes,
		},
		backoff: wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.1, Steps: math.MaxInt, Cap: time.Minute},
		tracer:  telemetry.Tracer(),
		margin:  10 * time.Second,
	}
}

// Send makes a run's attempts, and returns the outcome of the last. That means nothing if ctx has ended.
func (s *Sender) Send(ctx context.Context, run Run) v1.EndedRun {
	ctx, span := s.tracer.Start(ctx, "timetrigger run", trace.WithAttributes(telemetry.Object(telemetry.TimeTrigger, index.KeyOf(run.Trigger))...))
	defer span.End()
	outcome := s.attemptAll(ctx, run)
	if outcome.Result != v1.RunSucceeded {
		span.SetStatus(codes.Error, string(outcome.Result))
	}
	return outcome
}

func (s *Sender) attemptAll(ctx context.Context, run Run) v1.EndedRun {
	backoff := s.backoff
	for attempts := int32(1); ; attempts++ {
		outcome, mayRetry := s.attempt(ctx, run)
		outcome.ScheduledTime, outcome.Attempts = *stamp(run.ScheduledTime), attempts
		if !mayRetry || attempts > *run.Trigger.Spec.Retries {
			return outcome
		}
		select {
		case <-ctx.Done():
			return outcome
		case <-time.After(backoff.Step()):
		}
	}
}

func (s *Sender) attempt(ctx context.Context, run Run) (outcome v1.EndedRun, mayRetry bool) {
	limit := run.Target.Limits.StartTimeout.Duration + run.Target.Limits.Timeout.Duration + s.margin
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	outcome, mayRetry, err := s.exchange(ctx, run)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		outcome.Result, outcome.Message = v1.RunTimedOut, fmt.Sprintf("the reply did not end within %v", limit)
		return outcome, false
	case err != nil:
		outcome.Result, outcome.Message = v1.RunFailed, err.Error()
	}
	return outcome, mayRetry
}

func (s *Sender) exchange(ctx context.Context, run Run) (outcome v1.EndedRun, mayRetry bool, _ error) {
	request, err := run.request(ctx)
	if err != nil {
		return outcome, false, err
	}
	reply, err := s.transport.RoundTrip(request)
	if err != nil {
		return outcome, true, fmt.Errorf("no reply from a gateway: %w", err)
	}
	defer reply.Body.Close()
	outcome = v1.EndedRun{Result: v1.RunFailed, StatusCode: int32(reply.StatusCode)}

	if refusal := reply.Header.Get(stoke.ErrorHeader); refusal != "" {
		explanation, _ := io.ReadAll(io.LimitReader(reply.Body, maxRefusalBytes)) // The header says enough without it.
		outcome.Message = fmt.Sprintf("%s: %s", refusal, strings.TrimSpace(string(explanation)))
		if reply.StatusCode == http.StatusGatewayTimeout {
			outcome.Result = v1.RunTimedOut
		}
		// Any other is a 5xx, or comes from a gateway that has yet to hear of a new target.
		return outcome, outcome.Result != v1.RunTimedOut, nil
	}

	// A target may work while it streams. What it says is not kept, since it could hold a secret.
	mayRetry = reply.StatusCode >= http.StatusInternalServerError
	if _, err := io.Copy(io.Discard, reply.Body); err != nil {
		return outcome, mayRetry, fmt.Errorf("the reply broke off: %w", err)
	}
	if reply.StatusCode/100 != 2 {
		return outcome, mayRetry, fmt.Errorf("the target replied %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	outcome.Result = v1.RunSucceeded
	return outcome, false, nil
}

// dialAny spends none of a run's retries on a gateway that has died but is still listed.
func dialAny(ctx context.Context, addresses []string) (conn net.Conn, err error) {
	err = errors.New("none is ready")
	dialer := net.Dialer{Timeout: dialTimeout}
	for _, i := range rand.Perm(len(addresses)) {
		if conn, err = dialer.DialContext(ctx, "tcp", addresses[i]); err == nil {
			break
		}
	}
	return conn, err
}
