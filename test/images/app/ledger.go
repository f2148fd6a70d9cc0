package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// ledger counts calls by their body. With $LEDGER set, it also tells the app at that URL, so that the count
// outlives this pod.
type ledger struct {
	mu     sync.Mutex
	counts map[string]int
}

func (l *ledger) record(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = l.add(string(body))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	work(w, r)
}

// recordLater replies at once, and counts the call after ?ms=.
func (l *ledger) recordLater(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A short entry fails its test.
	ms, _ := strconv.Atoi(r.URL.Query().Get("ms"))
	time.AfterFunc(time.Duration(ms)*time.Millisecond, func() { logFailure(l.add(string(body))) })
	w.WriteHeader(http.StatusAccepted)
}

func (l *ledger) add(entry string) error {
	l.mu.Lock()
	l.counts[entry]++
	l.mu.Unlock()
	url := os.Getenv("LEDGER")
	if url == "" {
		return nil
	}
	response, err := http.Post(url, "text/plain", strings.NewReader(entry))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (l *ledger) list(w http.ResponseWriter, _ *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	logFailure(json.NewEncoder(w).Encode(l.counts))
}
