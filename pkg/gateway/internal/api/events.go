package api

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/async"
	"stoke.dev/stoke/pkg/internal/trigger/eventapi"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// maxDeadLetterLineBytes is several times what a gateway takes as the headers of a call.
const maxDeadLetterLineBytes = 512 << 10

// eventHandler serves package eventapi.
type eventHandler struct{ callHandler }

// call gives the request the form of a call by name, in the ticket's namespace.
func (h eventHandler) call(w http.ResponseWriter, r *http.Request, namespace storage.Namespace) error {
	uri := r.Header.Get(eventapi.URIHeader)
	parsed, err := url.ParseRequestURI(uri)
	if err != nil || !strings.HasPrefix(uri, "/") {
		return badRequestError("the event's path is not valid")
	}
	call := *r
	call.Host, call.RequestURI, call.URL, call.TLS = r.PathValue("function")+"."+namespace.Name, uri, parsed, nil
	h.ServeEvent(w, &call)
	return nil
}

func (h eventHandler) addDeadLetter(w http.ResponseWriter, r *http.Request, namespace storage.Namespace) error {
	body := impatientReader{r.Body, http.NewResponseController(w)}
	decoder := json.NewDecoder(io.LimitReader(body, maxDeadLetterLineBytes))
	var letter eventapi.DeadLetter
	err := decoder.Decode(&letter)
	rest := io.MultiReader(decoder.Buffered(), body)
	if err == nil {
		_, err = io.CopyN(io.Discard, rest, int64(len("\n")))
	}
	if err != nil || !callapi.IsID(letter.ID) || validation.IsDNS1035Label(letter.Function) != nil {
		return badRequestError("the dead letter cannot be read")
	}
	path, _, _ := strings.Cut(letter.URI, "?")
	return async.AddDeadLetter(r.Context(), h.Calls.In(namespace), callapi.Call{
		Ref: letter.Ref, EventTrigger: letter.Trigger, Attempts: letter.Attempts, Error: letter.Cause,
		Request: callapi.Request{Method: http.MethodPost, Host: letter.Function + "." + namespace.Name, URI: letter.URI, Path: path, Header: letter.Header},
	}, rest)
}

func (h eventHandler) loadCheckpoint(w http.ResponseWriter, r *http.Request, namespace storage.Namespace) error {
	data, err := h.Calls.In(namespace).LoadCheckpoint(r.Context(), r.PathValue("name"))
	if err == nil {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Write(data)
	}
	return err
}

func (h eventHandler) saveCheckpoint(w http.ResponseWriter, r *http.Request, namespace storage.Namespace) error {
	data, err := io.ReadAll(io.LimitReader(impatientReader{r.Body, http.NewResponseController(w)}, eventapi.MaxCheckpointBytes+1))
	if err != nil || len(data) > eventapi.MaxCheckpointBytes {
		return badRequestError("the checkpoint is too large, or was cut short; watch fewer objects with a selector")
	}
	calls := h.Calls.In(namespace)
	if used, limit, err := calls.Space(r.Context()); err != nil {
		return err
	} else if async.IsOutOfSpace(used, limit) {
		return badRequestError("the namespace takes up twice call-bytes of config-store; free some with stoke calls purge")
	}
	return calls.SaveCheckpoint(r.Context(), r.PathValue("name"), data)
}

type eventVerb func(http.ResponseWriter, *http.Request, storage.Namespace) error

// queued holds a request that uses the store to the namespace's share of this gateway.
func (h eventHandler) queued(verb eventVerb) eventVerb {
	return func(w http.ResponseWriter, r *http.Request, namespace storage.Namespace) error {
		done, err := h.requests.acquire(r.Context(), namespace.UID)
		if err != nil {
			return err
		}
		defer done()
		return verb(w, r, namespace)
	}
}

// wrap checks the namespace's UID, because a consumer's ticket does not expire, and a later namespace may have the same name.
func (h eventHandler) wrap(verb eventVerb) func(http.ResponseWriter, *http.Request, ticket.Ticket) {
	return func(w http.ResponseWriter, r *http.Request, holder ticket.Ticket) {
		if namespace := (storage.Namespace{Name: holder.Namespace, UID: holder.NamespaceUID}); !h.Calls.IsCurrent(namespace) {
			refuse(w, http.StatusForbidden, "bad-ticket", "the ticket's namespace does not exist")
		} else if err := verb(w, r, namespace); err != nil {
			h.refuse(w, r, err)
		}
	}
}
