package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const (
	// logReadsPerNamespace bounds the memory and the work that one tenant's searches take on a gateway. Others wait.
	logReadsPerNamespace = 4

	// logReads bounds the memory of all tenants' searches, each of which may hold 6 MiB.
	logReads = 16

	// logWriteTimeout ends a search whose client has stopped reading, since it would keep others waiting.
	logWriteTimeout = 20 * time.Second

	maxQueryBytes = 4 << 10
)

type logHandler struct {
	Options
	outages  *outages
	reads    *limiter
	allReads *semaphore.Weighted
}

func newLogHandler(options Options, outages *outages) *logHandler {
	return &logHandler{Options: options, outages: outages, reads: newLimiter(logReadsPerNamespace), allReads: semaphore.NewWeighted(logReads)}
}

func (h *logHandler) read(w http.ResponseWriter, r *http.Request, holder ticket.Ticket) {
	var query logapi.Query
	body, err := io.ReadAll(io.LimitReader(impatientReader{r.Body, http.NewResponseController(w)}, maxQueryBytes))
	if err == nil {
		err = json.Unmarshal(body, &query)
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, "bad-query", "the query cannot be read: "+err.Error())
		return
	}
	done, err := h.reads.acquire(r.Context(), holder.NamespaceUID)
	if err != nil {
		return
	}
	defer done()
	if h.allReads.Acquire(r.Context(), 1) != nil {
		return
	}
	defer h.allReads.Release(1)

	// Users' text must not be taken for a page, by a browser or by the API server's proxy, which rewrites links.
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	records, hasBegun := json.NewEncoder(deadlineWriter{w}), false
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

// deadlineWriter gives each write logWriteTimeout.
type deadlineWriter struct{ http.ResponseWriter }

func (w deadlineWriter) Write(p []byte) (int, error) {
	// Setting a deadline fails only if the connection has closed, and then the write does too.
	controller := http.NewResponseController(w.ResponseWriter)
	_ = controller.SetWriteDeadline(time.Now().Add(logWriteTimeout))
	defer func() { _ = controller.SetWriteDeadline(time.Time{}) }()
	return w.ResponseWriter.Write(p)
}
