// Package collect reads the logs of pods through the API server, and writes them to the store. Each pod has a job, with one
// goroutine for either side, so that a crash's last lines are read while the store is slow or down.
package collect

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/storage"
)

// concurrentWrites keeps a new leader's thousands of jobs from crowding out the gateways' requests to the store.
const concurrentWrites = 16

// Options are what a Collector works with.
type Options struct {
	Pods     corev1client.PodsGetter
	Store    *storage.Store
	Settings func() config.StoreSettings
	Limits   Limits
	Logger   *zap.SugaredLogger
	Meter    metric.Meter
}

// Collector runs the jobs. Only Wait waits for a request.
type Collector struct {
	Options
	ctx context.Context // The jobs read until it ends.

	// draining ends Limits.ShutdownTimeout after ctx, so that the lines in memory can still be stored.
	draining context.Context
	running  sync.WaitGroup

	reachability reachability
	metrics      metrics

	streams      *streams
	opens, polls *rate.Limiter
	buffer       *semaphore.Weighted
	writes       *semaphore.Weighted
	blocked      *semaphore.Weighted
	namespaces   *shares[*namespaceShare]
	functions    *shares[*budget]

	// A failure of the store or of a node is one of many at once, so only some are logged.
	readWarnings, writeWarnings rate.Sometimes

	mu   sync.Mutex
	jobs map[types.NamespacedName]*job
}

// New returns a Collector with no jobs.
func New(ctx context.Context, options Options) *Collector {
	limits := options.Limits
	draining, stopDraining := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(limits.ShutdownTimeout, stopDraining) })
	return &Collector{
		draining:     draining,
		reachability: reachability{since: time.Now(), tried: make(chan struct{}), reached: make(chan struct{})},
		blocked:      semaphore.NewWeighted(limits.BlockedReaders),
		Options:      options,
		ctx:          ctx,
		metrics:      newMetrics(options.Meter),
		streams:      &streams{limits: limits, byNode: map[string]map[*job]context.CancelFunc{}},
		opens:        limits.Opens.limiter(),
		polls:        limits.Polls.limiter(),
		buffer:       semaphore.NewWeighted(limits.Buffer),
		writes:       semaphore.NewWeighted(concurrentWrites),
		namespaces: newShares(func() *namespaceShare {
			return &namespaceShare{bytes: limits.NamespaceBytes.budget(), buffer: semaphore.NewWeighted(limits.NamespaceBuffer), polls: semaphore.NewWeighted(1)}
		}),
		functions:     newShares(limits.FunctionBytes.budget),
		readWarnings:  rate.Sometimes{Interval: time.Minute},
		writeWarnings: rate.Sometimes{Interval: time.Minute},
		jobs:          map[types.NamespacedName]*job{},
	}
}

// Collect starts a pod's job, or tells it the pod's new state.
func (c *Collector) Collect(namespace storage.Namespace, pod *corev1.Pod) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil
	}
	key := index.KeyOf(pod)
	if j := c.jobs[key]; j != nil && j.uid == pod.UID {
		j.update(StateOf(pod))
		return nil
	}
	c.remove(key, (*job).finish)
	j, err := c.start(namespace, pod)
	if err == nil {
		c.jobs[key] = j
	}
	return err
}

// Finish is for a pod that is gone. Its job goes on until it has stored the rest of what it is reading.
func (c *Collector) Finish(key types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key, (*job).finish)
}

// Stop is for a pod that this controller should no longer read. What has been read is still stored.
func (c *Collector) Stop(key types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key, (*job).stop)
}

// StopAll calls Stop for each pod that matches.
func (c *Collector) StopAll(matches func(types.NamespacedName) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.jobs {
		if matches(key) {
			c.remove(key, (*job).stop)
		}
	}
}

// Wait returns once the Collector's context has ended, and the jobs have stored what they had read or have given up.
func (c *Collector) Wait() {
	<-c.ctx.Done()
	// StopAll waits for any call of Collect that is under way, and a later call starts no job.
	c.StopAll(func(types.NamespacedName) bool { return true })
	c.running.Wait()
}

func (c *Collector) remove(key types.NamespacedName, end func(*job)) {
	if j := c.jobs[key]; j != nil {
		end(j)
		delete(c.jobs, key)
	}
}
