package delivery

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// jitter is the largest fraction of a delay that is added at random, so that calls that failed together are not all
// retried together.
const jitter = 0.1

// RetryPolicy says when an attempt is followed by another.
type RetryPolicy struct {
	// Attempts is the most that are made, including the first.
	Attempts int32

	// Backoff is the delay after the first attempt. It doubles after each further one, up to MaxBackoff.
	Backoff, MaxBackoff time.Duration

	// IsRetryable reports whether another attempt might end differently. Each kind of trigger has its own rule.
	IsRetryable func(Result) bool
}

// Next takes the number of attempts made so far, and the result of the last. It returns the delay until the next one,
// or false if there is to be none.
func (p RetryPolicy) Next(attempts int32, last Result) (delay time.Duration, ok bool) {
	if last.Outcome == Succeeded || attempts >= p.Attempts || !p.IsRetryable(last) {
		return 0, false
	}
	// Comparing before the shift keeps it from overflowing.
	if doublings := attempts - 1; p.Backoff <= p.MaxBackoff>>doublings {
		return wait.Jitter(p.Backoff<<doublings, jitter), true
	}
	return wait.Jitter(p.MaxBackoff, jitter), true
}
