package gateway

import (
	"fmt"
	"net/http"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// refusal is a reply that the gateway itself makes. Callers may be strangers, so it tells nothing of the
// code or the cluster; the Function's status has the details.
type refusal struct {
	status  int
	code    string
	message string
}

func (r *refusal) Error() string { return r.message }

var (
	errBadPath          = &refusal{http.StatusBadRequest, "bad-path", "The path must start with / and have no . or .. segment."}
	errOtherNamespace   = &refusal{http.StatusForbidden, "other-namespace", "A route of another namespace takes this host and path."}
	errNotAdmitted      = &refusal{http.StatusForbidden, "not-admitted", "The function's NetworkPolicies do not admit this caller."}
	errNotAPod          = &refusal{http.StatusForbidden, "not-admitted", "The function's NetworkPolicies do not admit this address, and no pod has it."}
	errNoRoute          = &refusal{http.StatusNotFound, "no-route", "No HTTPTrigger matches this host and path."}
	errUnknownHost      = &refusal{http.StatusNotFound, "unknown-host", "No function has this host. Call one as http://name.namespace."}
	errBareName         = &refusal{http.StatusNotFound, "unknown-host", "No pod has the caller's address, so its namespace is not known. Call the function as http://name.namespace."}
	errMethodNotAllowed = &refusal{http.StatusMethodNotAllowed, "method-not-allowed", "No HTTPTrigger on this path takes this method."}
	errBodyStalled      = &refusal{http.StatusRequestTimeout, "body-stalled", "The request's body stopped arriving."}
	errConnectionFailed = &refusal{http.StatusBadGateway, "connection-failed", "The connection to the function broke before it replied."}
	errTargetMissing    = &refusal{http.StatusServiceUnavailable, "target-missing", "The function does not exist."}
	errCallerUnknown    = &refusal{http.StatusServiceUnavailable, "caller-unknown", "The gateway could not find out in time which pod is calling."}
	errOverloaded       = &refusal{http.StatusServiceUnavailable, "overloaded", "Too many requests are waiting for this function."}
	errStartTimeout     = &refusal{http.StatusServiceUnavailable, "start-timeout", "No pod could take the request within the function's startTimeout."}
	errUnreachable      = &refusal{http.StatusServiceUnavailable, "unreachable", "No pod took a connection within the function's startTimeout. Check its port."}
	errTimeout          = &refusal{http.StatusGatewayTimeout, "timeout", "The function did not start its reply within its timeout."}
)

func errCannotStart(reason string) *refusal {
	return &refusal{http.StatusServiceUnavailable, "cannot-start", fmt.Sprintf("The function cannot start (%s). Its status says more.", reason)}
}

func (c *call) refuse(w http.ResponseWriter, r *refusal) {
	c.settle(outcome{r.status, r.code})
	w.Header().Set(stoke.ErrorHeader, r.code)
	w.Header().Set(routes.RequestIDHeader, c.id)
	c.replyAsFission(w.Header())
	// A 503 always means that the function was not called.
	if r.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, r.message, r.status)
}
