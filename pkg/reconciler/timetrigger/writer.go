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

// statusWriter stores statuses from a queue of its own. A trigger that changes while it waits is written once.
type statusWriter struct {
	client   versioned.Interface
	triggers listers.TimeTriggerLister
	leads    func(types.NamespacedName) bool
	queue    workqueue.TypedRateLimitingInterface[types.NamespacedName]

	mu       sync.Mutex
	unstored map[types.NamespacedName]*snapshot
}

type snapshot struct {
	uid    types.UID
	status v1.TimeTriggerStatus

	// holdsUpRun puts it ahead of other writes.
	holdsUpRun bool
}

func newStatusWriter(client versioned.Interface, triggers listers.TimeTriggerLister) *statusWriter {
	w := &statusWriter{client: client, triggers: triggers, unstored: map[types.NamespacedName]*snapshot{}}
	w.queue = newUrgentFirstQueue(w.holdsUpRun)
	return w
}

func (w *statusWriter) holdsUpRun(key types.NamespacedName) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unstored[key] != nil && w.unstored[key].holdsUpRun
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

// store does not wait for the write.
func (w *statusWriter) store(key types.NamespacedName, want *snapshot) {
	w.mu.Lock()
	w.unstored[key] = want
	w.mu.Unlock()
	w.queue.Add(key)
}

// flush waits for a bucket's writes, and drops those that take too long: they would undo the next leader's.
func (w *statusWriter) flush(bucket pkgreconciler.Bucket, timeout time.Duration) {
	awaitAtMost(timeout, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !slices.ContainsFunc(slices.Collect(maps.Keys(w.unstored)), bucket.Has)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.unstored, func(key types.NamespacedName, _ *snapshot) bool { return bucket.Has(key) })
}

func (w *statusWriter) process(ctx context.Context, key types.NamespacedName) {
	defer w.queue.Done(key)
	w.mu.Lock()
	want := w.unstored[key]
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
	if w.unstored[key] == want {
		delete(w.unstored, key)
	}
}

// write differs from the generated reconciler's in that a trigger that was made again inherits nothing.
func (w *statusWriter) write(ctx context.Context, key types.NamespacedName, want *snapshot) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	client := w.client.StokeV1().TimeTriggers(key.Namespace)
	return pkgreconciler.RetryUpdateConflicts(func(attempts int) error {
		t, err := w.triggers.TimeTriggers(key.Namespace).Get(key.Name)
		if attempts > 0 {
			t, err = client.Get(ctx, key.Name, metav1.GetOptions{})
			if !w.leads(key) {
				// The conflict may be with the next leader.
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
