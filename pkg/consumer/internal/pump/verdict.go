package pump

import (
	"math"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

// maxRetryAfter bounds the pause that a function may ask for beyond maxBackoff, since the event's key waits with it.
const maxRetryAfter = time.Hour

// outcome is how a call ended.
type outcome struct {
	delivery.Result

	// events is how many the call had. failed has the IDs that a successful reply names.
	events int
	failed sets.Set[string]
}

// fate is what becomes of an event after an attempt.
type fate int

const (
	retry fate = iota
	// retryAlone is for an attempt that proved nothing against the event, and so does not count.
	retryAlone
	succeed
	giveUp
)

// verdict has a delay for a retry, and a cause for an event that is to be a dead letter.
type verdict struct {
	fate  fate
	delay time.Duration
	cause string
}

// judge takes an event whose attempts include this one.
func judge(it *item, o outcome, policy delivery.RetryPolicy) verdict {
	result := o.Result
	limited := func(delay time.Duration) time.Duration { return min(delay, max(2*policy.MaxBackoff, maxRetryAfter)) }
	switch {
	case result.Outcome == delivery.Succeeded && (len(o.failed) == 0 || !o.failed.Has(it.ID())):
		return verdict{fate: succeed}
	case result.Outcome == delivery.Succeeded:
		result = failure(result, "the reply to its batch names the event as failed")
	case o.events > 1:
		// One bad event may have failed the whole batch, and must not make dead letters of the others.
		policy.Attempts = math.MaxInt32
		delay, _ := policy.Next(1, result)
		return verdict{fate: retryAlone, delay: limited(delay)}
	}
	if delay, ok := policy.Next(it.attempts-it.uncounted, result); ok {
		return verdict{fate: retry, delay: limited(delay)}
	}
	return verdict{fate: giveUp, cause: result.Message}
}

// failure turns a result into one that is retried like a 500.
func failure(result delivery.Result, message string) delivery.Result {
	return delivery.Result{Outcome: delivery.Failed, Message: message, Reply: delivery.Reply{StatusCode: http.StatusInternalServerError, Header: result.Reply.Header}}
}
