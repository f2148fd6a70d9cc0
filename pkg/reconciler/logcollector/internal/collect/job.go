package collect

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
)

// job is what the reader and the writer of one pod's log share.
type job struct {
	*Collector
	key  types.NamespacedName
	uid  types.UID
	node string

	tenant *namespaceShare
	buffer buffer

	// located is closed once the writer has tried to learn where the stored log ends. stored is the answer, and grows.
	located chan struct{}
	stored  atomic.Pointer[time.Time]

	activity atomic.Pointer[activity]

	// writing ends when the job does, and reading when it should read no more.
	writing, reading    context.Context
	stopReading, cancel context.CancelFunc

	mu        sync.Mutex
	latest    observation
	supersede context.CancelFunc
}

// observation is a State, with a context that ends when there is a newer one or the reading stops.
type observation struct {
	State
	ctx context.Context
}

func (c *Collector) start(namespace storage.Namespace, pod *corev1.Pod) (*job, error) {
	source := logapi.SourceOf(pod)
	log, err := c.Store.NewLogWriter(namespace, source)
	if err != nil {
		return nil, err
	}
	tenant, leaveNamespace := c.namespaces.join(namespace.UID)
	functionBytes, leaveFunction := c.functions.join(namespace.UID + "/" + source.Function)

	j := &job{Collector: c, key: index.KeyOf(pod), uid: pod.UID, node: pod.Spec.NodeName, tenant: tenant, located: make(chan struct{})}
	j.buffer.room = []*semaphore.Weighted{semaphore.NewWeighted(c.Limits.PodBuffer), tenant.buffer, c.buffer}
	j.buffer.due = make(chan struct{}, 1)
	j.stored.Store(&time.Time{})
	j.activity.Store(&activity{lastLineAt: time.Now()})
	j.writing, j.cancel = context.WithCancel(c.draining)
	j.reading, j.stopReading = context.WithCancel(c.ctx)
	context.AfterFunc(j.writing, j.stopReading)
	j.latest.State = StateOf(pod)
	j.latest.ctx, j.supersede = context.WithCancel(j.reading)

	r := &reader{
		job: j,
		log: podlog.NewReader(c.Pods, pod),
		allowance: allowance{
			pod: c.Limits.PodBytes.budget(), function: functionBytes, namespace: tenant.bytes,
			alone: writeLimiter{limiter: c.Limits.FunctionBytes.limiter()},
		},
	}
	w := &writer{job: j, log: log, namespace: namespace}
	c.running.Go(func() {
		defer leaveNamespace()
		defer leaveFunction()
		defer j.cancel()
		if !j.awaitStore() {
			return
		}
		allRead := make(chan struct{})
		go func() {
			defer close(allRead)
			r.run(j.reading)
		}()
		w.run(j.writing, allRead)
	})
	return j, nil
}

func (j *job) current() observation {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.latest
}

func (j *job) update(state State) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if state == j.latest.State {
		return
	}
	j.supersede()
	j.latest.State = state
	j.latest.ctx, j.supersede = context.WithCancel(j.reading)
	j.buffer.flush()
}

// finish leaves an open stream alone. The kubelet keeps the file open, so the stream can deliver lines after its pod has gone.
func (j *job) finish() {
	j.update(State{isGone: true})
	j.endSoon()
}

func (j *job) stop() {
	j.stopReading()
	j.endSoon()
}

func (j *job) endSoon() {
	timer := time.AfterFunc(j.Limits.DrainTimeout, j.cancel)
	context.AfterFunc(j.writing, func() { timer.Stop() })
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
