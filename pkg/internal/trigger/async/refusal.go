package async

import (
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/resource"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// Refusal is an error that the caller is to be told. Callers may be strangers, so it tells nothing of the code or the cluster.
type Refusal struct { //nolint:errname // "Refusal" is the term of the manual.
	Status int

	// Code is the value of the header X-Stoke-Error.
	Code    string
	Message string
}

func (r *Refusal) Error() string { return r.Message }

var (
	errBadAsync     = &Refusal{http.StatusBadRequest, "bad-async", "X-Stoke-Async must be true or false."}
	errBadDelay     = &Refusal{http.StatusBadRequest, "bad-delay", "X-Stoke-Delay must be a number with a unit, such as 90s, 10m or 36h, from 0s to 720h."}
	errDelayAlone   = &Refusal{http.StatusBadRequest, "bad-delay", "Only an async call can have X-Stoke-Delay. Add X-Stoke-Async: true."}
	errBodyBroken   = &Refusal{http.StatusBadRequest, "body-broken", "The request's body broke off or stopped arriving, so the call was not accepted."}
	errBodyTooLarge = &Refusal{http.StatusRequestEntityTooLarge, "body-too-large", "The body of an async call can have at most 6 MiB. Store the data elsewhere, and send its address."}
	errKeyReused    = &Refusal{http.StatusUnprocessableEntity, "key-reused", "Within the last hour, a call with another method, URL, body or credentials had this Idempotency-Key. This request was not accepted; give it a key of its own."}

	errReadOnly      = &Refusal{http.StatusMethodNotAllowed, "method-not-allowed", "A call's Location takes only GET and HEAD."}
	errUnknownCall   = &Refusal{http.StatusNotFound, callapi.UnknownCall, "There is no such call, or its result is no longer kept."}
	errCallCancelled = &Refusal{http.StatusGone, "call-cancelled", "The call was cancelled."}
	errCallFailed    = &Refusal{http.StatusBadGateway, "call-failed", "The call failed with no reply from the function, and is a dead letter."}
)

func errNamespaceFull(limit int64) *Refusal {
	return &Refusal{http.StatusTooManyRequests, "calls-full", fmt.Sprintf(
		"The namespace's async calls and their results take up the %s that call-bytes of config-store allows. Try again later, or free some with stoke calls purge.",
		resource.NewQuantity(limit, resource.BinarySI))}
}
