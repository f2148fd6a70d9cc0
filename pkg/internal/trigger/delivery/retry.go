package delivery

import (
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// jitter is the largest fraction of a delay that is added at random, so that calls that failed together are not all
// retried together.
const jitter = 0.1

// maxRetryAfter is longer than anything waits for a retry, and keeps the arithmetic from overflowing.
const maxRetryAfter = 365 * 24 * time.Hour

// RetryPolicy says when an attempt is followed by another.
type RetryPolicy struct {
	// Attempts is the most that are made, including the first.
	Attempts int32

	// Backoff is the delay after the first attempt. It doubles after each further one, up to MaxBackoff.
	Backoff, MaxBackoff time.Duration

	// IsRetryable reports whether another attempt might end differently. Each kind of trigger has its own rule.
	IsRetryable func(Result) bool

	// HonorsRetryAfter lets the target ask for a longer delay, even one beyond MaxBackoff.
	HonorsRetryAfter bool
}

// PolicyOf returns the policy that a retry block describes. It retries what may pass by itself: no reply, a 408, a 429 or a 5xx.
func PolicyOf(spec v1.RetrySpec) RetryPolicy {
	backoff := spec.Backoff.Or(min(v1.DefaultRetryBackoff, spec.MaxBackoff.Or(v1.DefaultRetryBackoff)))
	return RetryPolicy{
		Attempts:         ptr.Deref(spec.Attempts, v1.DefaultRetryAttempts),
		Backoff:          backoff,
		MaxBackoff:       spec.MaxBackoff.Or(max(v1.DefaultRetryMaxBackoff, backoff)),
		IsRetryable:      isTransient,
		HonorsRetryAfter: true,
	}
}

func isTransient(result Result) bool {
	switch status := result.Reply.StatusCode; result.Outcome {
	case NoReply, TimedOut, BrokenOff:
		return true
	default:
		return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
	}
}

// Next takes the number of attempts made so far, and the result of the last. It returns the delay until the next one,
// or false if there is to be none.
func (p RetryPolicy) Next(attempts int32, last Result) (delay time.Duration, ok bool) {
	if last.Outcome == Succeeded || attempts >= p.Attempts || !p.IsRetryable(last) {
		return 0, false
	}
	delay = p.MaxBackoff
	// Comparing before the shift keeps it from overflowing.
	if doublings := attempts - 1; p.Backoff <= p.MaxBackoff>>doublings {
		delay = p.Backoff << doublings
	}
	if p.HonorsRetryAfter {
		delay = max(delay, retryAfter(last.Reply.Header.Get("Retry-After")))
	}
	return wait.Jitter(delay, jitter), true
}

// retryAfter reads a number of seconds or a date. It returns 0 for anything else.
func retryAfter(value string) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // A number that is too large gives the largest.
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}
