package api

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"stoke.dev/stoke/pkg/internal/storage"
)

const explanationLifetime = 5 * time.Second

// outages puts failures of the store in a user's terms.
type outages struct {
	Options

	// explanation caches the last result of ExplainOutage, which calls the API server.
	explanation *utilcache.LRUExpireCache
}

func newOutages(options Options) *outages {
	return &outages{Options: options, explanation: utilcache.NewLRUExpireCache(1)}
}

func (o *outages) describe(r *http.Request, err error) string {
	if !errors.Is(err, storage.ErrUnreachable) {
		o.Logger.Warnw("A request to the store failed", "method", r.Method, "path", r.URL.Path, zap.Error(err))
		return "the store failed: " + err.Error()
	}
	cause, ok := o.explanation.Get("")
	if !ok {
		cause = o.ExplainOutage(r.Context())
		o.explanation.Add("", cause, explanationLifetime)
	}
	if cause == "" {
		return err.Error()
	}
	return fmt.Sprint(storage.ErrUnreachable, ": ", cause)
}
