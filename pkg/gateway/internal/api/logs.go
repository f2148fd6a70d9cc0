package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const (
	// logReadsPerNamespace bounds the memory and the work that one tenant's searches take on a gateway. Others wait.
	logReadsPerNamespace = 4

	maxQueryBytes = 4 << 10
)

type logHandler struct {
	Options
	outages *outages
	reads   *limiter
}

func newLogHandler(options Options, outages *outages) *logHandler {
	return &logHandler{Options: options, outages: outages, reads: newLimiter(logReadsPerNamespace)}
}

func (h *logHandler) read(w http.ResponseWriter, r *http.Request, holder ticket.Ticket) {
	var query logapi.Query
	body, err := io.ReadAll(io.LimitReader(impatientReader{r.Body, http.NewResponseController(w)}, maxQueryBytes))
	if err = cmp.Or(err, json.Unmarshal(body, &query)); err != nil {
		refuse(w, http.StatusBadRequest, "bad-query", "the query cannot be read: "+err.Error())
		return
	}
	done, err := h.reads.acquire(r.Context(), holder.NamespaceUID)
	if err != nil {
		return
	}
	defer done()

	// Users' text must not be taken for a page, by a browser or by the API server's proxy, which rewrites links.
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	records, hasBegun := json.NewEncoder(w), false
	err = h.Store.ReadLogs(r.Context(), storage.Namespace{Name: holder.Namespace, UID: holder.NamespaceUID}, query, func(batch logapi.Batch) error {
		hasBegun = true
		return records.Encode(logapi.Record{Batch: &batch})
	})
	// If the last record cannot be sent, the client sees that it is missing.
	switch {
	case err == nil:
		_ = records.Encode(logapi.Record{IsEnd: true})
	case r.Context().Err() != nil:
	case errors.Is(err, storage.ErrBadName):
		refuse(w, http.StatusBadRequest, "bad-query", err.Error())
	case hasBegun:
		_ = records.Encode(logapi.Record{Error: h.outages.describe(r, err)})
	default:
		refuse(w, http.StatusServiceUnavailable, "store-unavailable", h.outages.describe(r, err))
	}
}
