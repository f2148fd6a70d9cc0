package timetrigger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/client/clientset/versioned"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
)

const (
	writeWorkers = 4
	writeTimeout = 30 * time.Second
)

// statusWriter writes TimeTriggers' statuses in the background, from its own queue. If a status changes again while it is
// queued, only the latest is written.
type statusWriter struct {
	client   versioned.Interface
	triggers listers.TimeTriggerLister
	leads    func(types.NamespacedName) bool
	queue    workqueue.TypedRateLimitingInterface[types.NamespacedName]

	mu      sync.Mutex
	pending map[types.NamespacedName]*snapshot
}

// snapshot is a status that is waiting to be written, with the UID of the trigger that it belongs to.
type snapshot struct {
	uid    types.UID
	status v1.TimeTriggerStatus

	// blocksRun says that a run cannot start until this status is stored, so it is written ahead of the others.
	blocksRun bool
}

func newStatusWriter(client versioned.Interface, triggers listers.TimeTriggerLister) *statusWriter {
	w := &statusWriter{client: client, triggers: triggers, pending: map[types.NamespacedName]*snapshot{}}
	w.queue = newUrgentFirstQueue(w.blocksRun)
	return w
}

func (w *statusWriter) blocksRun(key types.NamespacedName) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pending[key] != nil && w.pending[key].blocksRun
}

func (w *statusWriter) start(ctx context.Context) {
	for range writeWorkers {
		go func() {
			for key, stopped := w.queue.Get(); !stopped; key, stopped = w.queue.Get() {
				w.process(ctx, key)
			}
		}()
	}
}

// store queues a status to be written, and returns without waiting for the write.
func (w *statusWriter) store(key types.NamespacedName, want *snapshot) {
	w.mu.Lock()
	w.pending[key] = want
	w.mu.Unlock()
	w.queue.Add(key)
}

// flush waits for a bucket's pending writes. It drops any that remain after the timeout, because they could overwrite the
// next leader's statuses.
func (w *statusWriter) flush(bucket pkgreconciler.Bucket, timeout time.Duration) {
	awaitAtMost(timeout, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !slices.ContainsFunc(slices.Collect(maps.Keys(w.pending)), bucket.Has)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.pending, func(key types.NamespacedName, _ *snapshot) bool { return bucket.Has(key) })
}

func (w *statusWriter) process(ctx context.Context, key types.NamespacedName) {
	defer w.queue.Done(key)
	w.mu.Lock()
	want := w.pending[key]
	w.mu.Unlock()

	if want != nil {
		if err := w.write(ctx, key, want); err != nil && !apierrors.IsNotFound(err) {
			logging.FromContext(ctx).Warnw("Failed to store a TimeTrigger's status", "key", key.String(), zap.Error(err))
			w.queue.AddRateLimited(key)
			return
		}
	}
	w.queue.Forget(key)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending[key] == want {
		delete(w.pending, key)
	}
}

// write stores one status. Unlike the generated reconciler, it checks the UID, so a trigger that was deleted and created
// again under the same name does not get the old trigger's status.
func (w *statusWriter) write(ctx context.Context, key types.NamespacedName, want *snapshot) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	client := w.client.StokeV1().TimeTriggers(key.Namespace)
	return pkgreconciler.RetryUpdateConflicts(func(attempts int) error {
		t, err := w.triggers.TimeTriggers(key.Namespace).Get(key.Name)
		if attempts > 0 {
			t, err = client.Get(ctx, key.Name, metav1.GetOptions{})
			if !w.leads(key) {
				// The conflict may have been with the next leader's write, which must not be overwritten.
				return nil
			}
		}
		if err != nil || t.UID != want.uid || equality.Semantic.DeepEqual(t.Status, want.status) {
			return err
		}
		t = t.DeepCopy()
		t.Status = want.status
		_, err = client.UpdateStatus(ctx, t, metav1.UpdateOptions{})
		return err
	})
}
