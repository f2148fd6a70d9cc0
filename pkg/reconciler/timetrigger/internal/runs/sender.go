package runs

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

const (
	firstBackoff = time.Second
	maxBackoff   = time.Minute
)

// Sender calls a run's target, and retries if the call fails.
type Sender struct {
	client  *delivery.Client
	backoff time.Duration
	tracer  trace.Tracer
}

// NewSender returns a Sender that calls targets with the client.
func NewSender(client *delivery.Client) *Sender {
	return &Sender{client: client, backoff: firstBackoff, tracer: telemetry.Tracer()}
}

// Send calls the run's target, with retries, and returns the outcome of the last attempt. The caller must ignore the
// outcome if ctx has ended.
func (s *Sender) Send(ctx context.Context, run Run) v1.EndedRun {
	ctx, span := s.tracer.Start(ctx, "timetrigger run", trace.WithAttributes(telemetry.Object(telemetry.TimeTrigger, index.KeyOf(run.Trigger))...))
	defer span.End()

	last, attempts := s.attemptAll(ctx, run)
	ended := v1.EndedRun{
		ScheduledTime: *storedTime(run.ScheduledTime),
		Manual:        run.Manual,
		Target:        run.Trigger.Spec.Target.Resolved(),
		Result:        resultOf(last),
		Attempts:      attempts,
		StatusCode:    int32(last.Reply.StatusCode),
		Message:       last.Message,
	}
	if ended.Result != v1.RunSucceeded {
		span.SetStatus(codes.Error, string(ended.Result))
	}
	return ended
}

// attemptAll makes attempts until the retry policy says to stop. It sleeps between them in the run's own goroutine, so
// the run still counts as active during a back-off.
func (s *Sender) attemptAll(ctx context.Context, run Run) (last delivery.Result, attempts int32) {
	request := run.request()
	policy := delivery.RetryPolicy{Attempts: 1 + *run.Trigger.Spec.Retries, Backoff: s.backoff, MaxBackoff: maxBackoff, IsRetryable: isRetryable}
	for attempts = 1; ; attempts++ {
		last = s.client.Attempt(ctx, request)
		delay, ok := policy.Next(attempts, last)
		if !ok {
			return last, attempts
		}
		select {
		case <-ctx.Done():
			return last, attempts
		case <-time.After(delay):
		}
	}
}

// isRetryable is false after a timeout, because the target may still be working on the run.
func isRetryable(result delivery.Result) bool {
	switch result.Outcome {
	case delivery.NoReply, delivery.Refused:
		// Even a refusal with a 4xx status may be temporary: it comes from a gateway that has not yet seen a new target.
		return true
	case delivery.Failed, delivery.BrokenOff:
		return result.Reply.StatusCode >= http.StatusInternalServerError
	default:
		return false
	}
}

func resultOf(result delivery.Result) v1.RunResult {
	switch result.Outcome {
	case delivery.Succeeded:
		return v1.RunSucceeded
	case delivery.TimedOut:
		return v1.RunTimedOut
	default:
		return v1.RunFailed
	}
}
