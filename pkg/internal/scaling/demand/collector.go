package demand

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/pkg/logging"
)

const (
	answerBacklog = 1024
	acceptPause   = 100 * time.Millisecond
)

// Collector is a controller's end of the streams. It holds the last report of each gateway that is connected.
type Collector struct {
	Unreachable Unreachable

	mu       sync.RWMutex
	gateways map[*gateway]struct{}
	onCount  func(Count)
	steps    stepCounts
}

type gateway struct {
	answers  chan Answer
	name     string
	requests map[types.UID]int32
}

// NewCollector returns a Collector that has heard from no gateway.
func NewCollector() *Collector {
	return &Collector{gateways: map[*gateway]struct{}{}, onCount: func(Count) {}, steps: stepCounts{byKey: map[string]*step{}}}
}

// OnCount sets the handler of each count of each report. Requests includes the count by then.
func (c *Collector) OnCount(handle func(Count)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onCount = handle
}

// Serve takes streams from a listener that authenticates gateways, until ctx ends.
func (c *Collector) Serve(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		switch conn, err := listener.Accept(); {
		case err == nil:
			go c.serve(ctx, conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			// A stranger's connections can use up the descriptors, but each is dropped after patience.
			logging.FromContext(ctx).Warnw("Taking a demand stream", zap.Error(err))
			time.Sleep(acceptPause)
		}
	}
}

func (c *Collector) serve(ctx context.Context, conn net.Conn) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { conn.Close() })
	silence := time.AfterFunc(patience, stop)
	defer silence.Stop()

	g := &gateway{answers: make(chan Answer, answerBacklog)}
	// No answer is written before the first report, which can only follow a handshake.
	startAnswering := sync.OnceFunc(func() {
		go func() {
			defer stop()
			_ = send(ctx, conn, g.answers) // The reader below reports the end of the stream.
		}()
	})
	err := receive(conn, func(report Report) {
		silence.Reset(patience)
		startAnswering()
		onCount := c.record(g, report)
		for _, count := range report.Counts {
			onCount(count)
			c.Unreachable.Record(count, time.Now())
		}
		c.steps.record(report)
	})

	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.gateways, g)
	level := zap.InfoLevel
	// Anyone can connect, and so could fill the log.
	if g.name == "" {
		level = zap.DebugLevel
	}
	logging.FromContext(ctx).Logw(level, "A demand stream ended", "gateway", g.name, "from", conn.RemoteAddr().String(), zap.Error(err))
}

func (c *Collector) record(g *gateway, report Report) (onCount func(Count)) {
	requests := make(map[types.UID]int32, len(report.Counts))
	for _, count := range report.Counts {
		requests[count.UID] = count.Requests
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	g.name, g.requests = report.Gateway, requests
	c.gateways[g] = struct{}{}
	return c.onCount
}

// Requests sums a service's demand over the gateways.
func (c *Collector) Requests(service types.UID) (sum int32) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for g := range c.gateways {
		sum += g.requests[service]
	}
	return sum
}

// Reporting returns the names of the gateways whose demand is known.
func (c *Collector) Reporting() sets.Set[string] {
	c.mu.RLock()
	defer c.mu.RUnlock()
	names := sets.New[string]()
	for g := range c.gateways {
		names.Insert(g.name)
	}
	return names
}

// Answer tells every gateway, and never blocks. One that misses it reports itself starved again.
func (c *Collector) Answer(answer Answer) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for g := range c.gateways {
		select {
		case g.answers <- answer:
		default:
		}
	}
}

type contextKey struct{}

// WithCollector hands the collector to the reconcilers' constructors.
func WithCollector(ctx context.Context, c *Collector) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// FromContext returns what WithCollector stored.
func FromContext(ctx context.Context) *Collector { return ctx.Value(contextKey{}).(*Collector) }
