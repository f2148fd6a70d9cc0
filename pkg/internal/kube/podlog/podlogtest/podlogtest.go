// Package podlogtest serves pods' logs on loopback, as an API server and a kubelet do.
package podlogtest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Node has the logs of some pods, by name.
type Node struct {
	// Mux can take more of the API.
	Mux    *http.ServeMux
	Config *rest.Config
	Client kubernetes.Interface

	mu      sync.Mutex
	changed *sync.Cond
	pods    map[string]*pod
	now     time.Time
}

type pod struct {
	current, previous *container
	failure           int
	streams, reads    int
}

type container struct {
	lines    []entry
	hasEnded bool

	// rotated is how many of the lines are in older files, which a new request does not get.
	rotated int
}

type entry struct {
	at   time.Time
	text string
}

// Start returns a Node with no pods.
func Start(t *testing.T) *Node {
	n := &Node{Mux: http.NewServeMux(), pods: map[string]*pod{}, now: time.Now().Add(-time.Hour).Truncate(time.Second)}
	n.changed = sync.NewCond(&n.mu)
	n.Mux.HandleFunc("GET /api/v1/namespaces/{namespace}/pods/{pod}/log", n.serve)
	server := httptest.NewServer(n.Mux)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	n.Config = &rest.Config{Host: server.URL, QPS: -1}
	n.Client = kubernetes.NewForConfigOrDie(n.Config)
	return n
}

func (n *Node) edit(name string, change func(*pod)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pods[name] == nil {
		n.pods[name] = &pod{current: &container{}}
	}
	change(n.pods[name])
	n.changed.Broadcast()
}

// Print adds lines, each 300 ms after the node's previous line. It starts the pod if need be.
func (n *Node) Print(name string, lines ...string) {
	n.PrintAfter(300*time.Millisecond, name, lines...)
}

// PrintAfter is Print with another step of the clock, which may be zero or negative.
func (n *Node) PrintAfter(step time.Duration, name string, lines ...string) {
	n.edit(name, func(p *pod) {
		for _, text := range lines {
			n.now = n.now.Add(step)
			p.current.lines = append(p.current.lines, entry{n.now, text})
		}
	})
}

// Now returns the time of the last line.
func (n *Node) Now() time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.now
}

// Exit ends the pod's container.
func (n *Node) Exit(name string) { n.edit(name, func(p *pod) { p.current.hasEnded = true }) }

// Restart ends the pod's container and starts another.
func (n *Node) Restart(name string) {
	n.edit(name, func(p *pod) { p.current.hasEnded, p.previous, p.current = true, p.current, &container{} })
}

// Rotate moves the lines so far to a file that only open streams still read.
func (n *Node) Rotate(name string) {
	n.edit(name, func(p *pod) { p.current.rotated = len(p.current.lines) })
}

// Remove deletes the pod. Open streams still get the rest of its lines.
func (n *Node) Remove(name string) {
	n.edit(name, func(p *pod) { p.current.hasEnded, p.failure = true, http.StatusNotFound })
}

// Refuse answers new requests for the pod with a status, or as usual again if that is zero.
func (n *Node) Refuse(name string, status int) { n.edit(name, func(p *pod) { p.failure = status }) }

// Streams returns how many requests are following the pod's log.
func (n *Node) Streams(name string) (count int) {
	n.edit(name, func(p *pod) { count = p.streams })
	return count
}

// Reads returns how many requests have asked for more than the pod's last line.
func (n *Node) Reads(name string) (count int) {
	n.edit(name, func(p *pod) { count = p.reads })
	return count
}

func (n *Node) serve(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	query, p := r.URL.Query(), n.pods[r.PathValue("pod")]
	isPrevious, isFollowed := query.Has("previous"), query.Has("follow")
	switch {
	case p == nil || p.failure == 0 && isPrevious && p.previous == nil:
		http.Error(w, "no such container", http.StatusBadRequest)
		return
	case p.failure != 0:
		http.Error(w, "the node failed", p.failure)
		return
	}
	c := p.current
	if isPrevious {
		c = p.previous
	}
	next := c.rotated
	if tail, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		next = max(next, len(c.lines)-tail)
	}
	if query.Get("tailLines") != "1" {
		p.reads++
	}
	if isFollowed {
		p.streams++
		defer func() { p.streams-- }()
	}
	since, _ := time.Parse(time.RFC3339, query.Get("sinceTime")) // Without one, it is zero.
	defer context.AfterFunc(r.Context(), func() { n.edit(r.PathValue("pod"), func(*pod) {}) })()
	for r.Context().Err() == nil {
		lines, isLast := c.lines[next:], c.hasEnded || !isFollowed
		next = len(c.lines)
		n.mu.Unlock()
		send(w, lines, since)
		if n.mu.Lock(); isLast {
			return
		}
		for next == len(c.lines) && !c.hasEnded && r.Context().Err() == nil {
			n.changed.Wait()
		}
	}
}

func send(w http.ResponseWriter, lines []entry, since time.Time) {
	for _, line := range lines {
		if !line.at.Before(since) {
			fmt.Fprintln(w, line.at.Format(time.RFC3339Nano), line.text)
		}
	}
	w.(http.Flusher).Flush()
}

// Numbered returns the lines "from" to "to".
func Numbered(from, to int) (lines []string) {
	for n := from; n <= to; n++ {
		lines = append(lines, strconv.Itoa(n))
	}
	return lines
}
