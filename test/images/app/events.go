package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// eventCounter counts events, one to a call or in batches, and times them from the first to the last.
type eventCounter struct {
	mu          sync.Mutex
	count       int
	first, last time.Time
}

func (c *eventCounter) record(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	events := make([]struct{ ID string }, 1)
	if err == nil && r.Header.Get("Content-Type") == "application/cloudevents-batch+json" {
		err = json.Unmarshal(body, &events)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	if c.last = time.Now(); c.count == 0 {
		c.first = c.last
	}
	c.count += len(events)
	c.mu.Unlock()
	w.Write([]byte("hello"))
}

// report answers with the count and the seconds. With ?reset it then starts again.
func (c *eventCounter) report(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprint(w, c.count, c.last.Sub(c.first).Seconds())
	if r.URL.Query().Has("reset") {
		c.count = 0
	}
}
