package api

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/async"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const (
	// callRequestsPerNamespace bounds the work that one tenant's commands take on a gateway. Others wait.
	callRequestsPerNamespace = 8

	maxCallArgumentBytes = 64 << 10
)

// Calls gives access to async calls.
type Calls interface {
	In(storage.Namespace) storage.CallView
	IsCurrent(storage.Namespace) bool
	SettingsOf(types.NamespacedName) async.Settings
}

// callRequest is a request of package callapi. The Ref is as complete as the request's path.
type callRequest struct {
	*http.Request
	callapi.Ref
	calls    storage.CallView
	settings async.Settings
	argument []byte
}

func (r callRequest) decode(into any) error {
	if err := json.Unmarshal(r.argument, into); len(r.argument) > 0 && err != nil {
		return badRequestError("the request cannot be read: " + err.Error())
	}
	return nil
}

// callVerb returns what is sent as JSON. An io.Reader is sent as the JSON of its bytes.
type callVerb func(callRequest) (any, error)

// The verbs that follow a function's name, and those that follow a call's ID.
var (
	functionVerbs = map[string]callVerb{"list": listCalls, "purge": purgeCalls}
	callVerbs     = map[string]callVerb{"get": getCall, "retry": retryCall, "cancel": cancelCall, "request": readRequestBody, "reply": readReplyBody}
)

type callHandler struct {
	Options
	outages  *outages
	requests *limiter
}

func (h callHandler) wrap(verb callVerb) func(http.ResponseWriter, *http.Request, ticket.Ticket) {
	return func(w http.ResponseWriter, r *http.Request, holder ticket.Ticket) {
		if !holder.IsUser() {
			refuse(w, http.StatusForbidden, "bad-ticket", "an agent's ticket gives no access to calls")
			return
		}
		argument, err := io.ReadAll(io.LimitReader(impatientReader{r.Body, http.NewResponseController(w)}, maxCallArgumentBytes))
		if err != nil {
			return
		}
		done, err := h.requests.acquire(r.Context(), holder.NamespaceUID)
		if err != nil {
			return
		}
		defer done()
		ref := callapi.Ref{Function: r.PathValue("function"), ID: r.PathValue("id")}
		result, err := verb(callRequest{
			Request: r, Ref: ref, argument: argument,
			calls:    h.Calls.In(storage.Namespace{Name: holder.Namespace, UID: holder.NamespaceUID}),
			settings: h.Calls.SettingsOf(types.NamespacedName{Namespace: holder.Namespace, Name: ref.Function}),
		})
		if err != nil {
			h.refuse(w, r, err)
			return
		}
		// Users' text must not be taken for a page, by a browser or by the API server's proxy, which rewrites links.
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_ = writeJSON(deadlineWriter{w}, result) // The client sees a reply that is cut short.
	}
}

func writeJSON(w io.Writer, value any) error {
	body, ok := value.(io.Reader)
	if !ok {
		return json.NewEncoder(w).Encode(value)
	}
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	_, err := io.WriteString(w, `"`)
	if err == nil {
		_, err = io.Copy(encoder, body)
	}
	if err = errors.Join(err, encoder.Close()); err == nil {
		_, err = io.WriteString(w, `"`)
	}
	return err
}

func (h callHandler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal, isRefusal := errors.AsType[*async.Refusal](err)
	switch _, isBad := errors.AsType[badRequestError](err); {
	case isRefusal:
		refuse(w, refusal.Status, refusal.Code, refusal.Message)
	case errors.Is(err, callapi.ErrNotFound):
		refuse(w, http.StatusNotFound, callapi.UnknownCall, err.Error())
	case errors.Is(err, callapi.ErrWrongState):
		refuse(w, http.StatusConflict, callapi.WrongState, err.Error())
	case isBad || errors.Is(err, storage.ErrBadName):
		refuse(w, http.StatusBadRequest, "bad-query", err.Error())
	default:
		refuse(w, http.StatusServiceUnavailable, "store-unavailable", h.outages.describe(r, err))
	}
}

func countCalls(r callRequest) (any, error) {
	all, err := r.calls.Counts(r.Context())
	if err != nil || len(all) == 0 {
		return all, err
	}
	used, limit, err := r.calls.Space(r.Context())
	for function, counts := range all {
		counts.IsOutOfSpace = async.IsOutOfSpace(used, limit)
		all[function] = counts
	}
	return all, err
}

func listCalls(r callRequest) (any, error) {
	var query callapi.Query
	if err := r.decode(&query); err != nil {
		return nil, err
	}
	if query.Limit < 1 || query.Limit > callapi.MaxListed || query.State != "" && !query.State.IsValid() {
		return nil, badRequestError("the query has an unknown state, or a limit that is out of range")
	}
	var calls []*callapi.Call
	err := r.calls.List(r.Context(), r.Function, query, func(call *callapi.Call) { calls = append(calls, call.Summary()) })
	return calls, err
}

func purgeCalls(r callRequest) (any, error) {
	var states []callapi.State
	if err := r.decode(&states); err != nil {
		return nil, err
	}
	for _, state := range states {
		if !state.IsValid() || state == callapi.Running {
			return nil, badRequestError("only calls that are stored in a state can be purged, and Running calls are stored as Queued")
		}
	}
	return nil, r.calls.Purge(r.Context(), r.Function, states)
}

func getCall(r callRequest) (any, error) {
	call, err := r.calls.Describe(r.Context(), r.Ref)
	if err != nil {
		return nil, err
	}
	shown := call.Summary()
	shown.Request = async.WithoutCredentials(call.Request)
	shown.Request.Body.Inline = nil
	if call.Reply != nil {
		shown.Reply.Header = call.Reply.Header
	}
	return shown, nil
}

func retryCall(r callRequest) (any, error) {
	var given http.Header
	if err := r.decode(&given); err != nil {
		return nil, err
	}
	header := http.Header{}
	for name, values := range given {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return nil, badRequestError("a header is not valid HTTP")
			}
			header.Add(name, value)
		}
	}
	call, err := async.Retry(r.Context(), r.calls, r.Ref, header, r.settings)
	if err != nil {
		return nil, err
	}
	return call.Summary(), nil
}

func cancelCall(r callRequest) (any, error) {
	call, err := async.Cancel(r.Context(), r.calls, r.Ref, r.settings)
	if err != nil {
		return nil, err
	}
	_ = r.calls.AnnounceCancel(r.Context(), r.Ref) // An attempt that goes on has its result dropped.
	return call.Summary(), nil
}

func readRequestBody(r callRequest) (any, error) {
	call, err := r.calls.Get(r.Context(), r.Ref)
	if err != nil {
		return nil, err
	}
	return async.OpenBody(r.Context(), r.calls, r.Ref, call.Request.Body), nil
}

func readReplyBody(r callRequest) (any, error) {
	call, err := r.calls.Get(r.Context(), r.Ref)
	if err != nil {
		return nil, err
	}
	return async.OpenBody(r.Context(), r.calls, r.Ref, call.ReplyBody()), nil
}
