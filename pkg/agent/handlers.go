package agent

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// signalLag is how long after the start of the function's preStop hook the agent's SIGTERM may arrive.
const signalLag = 5 * time.Second

// claimHandler must be served only to the controller.
func (p *pod) claimHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+claim.Path, func(w http.ResponseWriter, _ *http.Request) {
		if state := p.currentState(); state.Holder != nil || p.isAlive() && !p.isDraining() {
			writeState(w, state)
		} else {
			http.Error(w, "the pod is empty, but can take no claim", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("POST "+claim.Path, func(w http.ResponseWriter, r *http.Request) {
		var request claim.Request
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, "malformed claim", http.StatusBadRequest)
			return
		}
		if !p.reserve(request.Holder) {
			w.WriteHeader(http.StatusConflict)
			return
		}
		// Sending the header early lets the controller tell a slow load from a dead node. If the controller disconnects,
		// the load continues, so that the next leader can find the result.
		_ = http.NewResponseController(w).Flush()
		writeState(w, p.load(context.WithoutCancel(r.Context()), &request))
	})
	mux.HandleFunc("PUT "+claim.PrefetchPath, func(w http.ResponseWriter, r *http.Request) {
		var request claim.Prefetch
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, "malformed list of functions", http.StatusBadRequest)
			return
		}
		if p.isAlive() {
			p.prefetcher.update(&request, p.runtime.Fingerprint(), time.Now())
		}
		writeState(w, p.currentState())
	})
	return mux
}

func writeState(w http.ResponseWriter, state claim.State) {
	if err := json.NewEncoder(w).Encode(state); err != nil {
		log.Print("Answering the controller: ", err)
	}
}

func (p *pod) probeHandler() http.Handler {
	mux := http.NewServeMux()
	// The reply waits until the pod is warm, so the pod becomes ready at that moment instead of at the next probe.
	mux.HandleFunc("GET "+claim.ReadyPath, func(w http.ResponseWriter, r *http.Request) {
		answer(w, p.awaitReady(r.Context()) && !p.isDraining())
	})
	mux.HandleFunc("GET "+claim.DrainedPath, func(w http.ResponseWriter, r *http.Request) {
		// The preStop hook also runs when a liveness probe fails. The agent gets no SIGTERM then and never drains, so the
		// hook gives up after signalLag to let the container restart.
		ctx, cancel := context.WithTimeout(r.Context(), signalLag)
		defer cancel()
		answer(w, await(ctx, p.drained) || p.isDraining() && await(r.Context(), p.drained))
	})
	mux.HandleFunc("GET "+claim.ConfirmPath+"{uid}", func(w http.ResponseWriter, r *http.Request) {
		answer(w, p.confirm(r.PathValue("uid")))
	})
	return mux
}

func answer(w http.ResponseWriter, yes bool) {
	if yes {
		w.WriteHeader(http.StatusNoContent)
	} else {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}
