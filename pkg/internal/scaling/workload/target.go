package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/clock"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/reconciler"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/marks"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/scaling/scaler"
)

// cacheLag is how long a count that was written is believed over a cache that does not show it.
const cacheLag = time.Second

// Plan is what a Target needs to know, as of the last reconcile pass.
type Plan struct {
	Service  *v1.ServerlessService
	Workload *Workload

	// Starting are pods that gateways may try before the kubelet has found them ready.
	Starting []demand.Pod

	// Obstacle is the reason that no pod will start, unless waiting will mend that.
	Obstacle string
}

// Target scales a workload through its /scale subresource. It implements scaler.Target.
type Target struct {
	// ctx has the values of the pass that made the target, for the writes that no pass waits for.
	ctx    context.Context
	client dynamic.Interface
	clock  clock.PassiveClock

	// writing puts writes in order.
	writing sync.Mutex

	mu        sync.Mutex
	plan      Plan
	wanted    *int32
	written   int32
	writtenAt time.Time
}

// NewTarget returns a Target that must be given a plan before anything else.
func NewTarget(ctx context.Context, client dynamic.Interface, clock clock.PassiveClock) *Target {
	return &Target{ctx: context.WithoutCancel(ctx), client: client, clock: clock}
}

// Follow sets the plan.
func (t *Target) Follow(plan Plan) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.plan.Workload; old == nil || old.UID != plan.Workload.UID {
		t.wanted, t.writtenAt = nil, time.Time{}
	}
	t.plan = plan
}

func (t *Target) replicas() int32 {
	switch {
	case t.wanted != nil:
		return *t.wanted
	case t.clock.Since(t.writtenAt) < cacheLag:
		return t.written
	default:
		return t.plan.Workload.Replicas()
	}
}

func (t *Target) proofPods() int32 {
	pods, _ := strconv.ParseInt(t.plan.Workload.Annotations[marks.ProofPodsKey], 10, 32) // Users' workloads have none.
	return min(int32(pods), t.plan.Service.Status.Limits.MaxPods)
}

// Size implements scaler.Target.
func (t *Target) Size() scaler.Size {
	t.mu.Lock()
	defer t.mu.Unlock()
	return scaler.Size{Pods: t.replicas(), Serving: t.plan.Workload.Status.ReadyReplicas, Proving: t.proofPods() > 0}
}

// Grow writes at once, so that a wake waits for no work queue.
func (t *Target) Grow(pods int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if pods <= t.replicas() || !t.want(pods) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(t.ctx, reconciler.DefaultTimeout)
		defer cancel()
		if _, err := t.Flush(ctx); err != nil {
			logging.FromContext(ctx).Warnw("Scaling up failed; the next report tries again", zap.Error(err))
		}
	}()
}

// Resize implements scaler.Target.
func (t *Target) Resize(pods int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.want(max(pods, t.proofPods()))
}

// want reports whether there is something to write. A function's HPA is left only what it cannot do
// itself: the start from zero.
func (t *Target) want(pods int32) bool {
	if pods == t.replicas() || t.plan.Service.Spec.Scaling.TargetCPUPercent != nil && t.replicas() > 0 {
		return false
	}
	t.wanted = &pods
	return true
}

// Flush implements scaler.Target.
func (t *Target) Flush(ctx context.Context) (time.Duration, error) {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.mu.Lock()
	plan, wanted := t.plan, t.wanted
	t.mu.Unlock()

	var err error
	if wanted != nil {
		err = scale(ctx, t.client, plan, *wanted)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.wanted == wanted {
		t.wanted = nil
	}
	if wanted != nil && err == nil {
		t.written, t.writtenAt = *wanted, t.clock.Now()
	}
	// Someone else may have changed the count while ours was believed.
	return max(cacheLag-t.clock.Since(t.writtenAt), 0), err
}

// Answer implements scaler.Target.
func (t *Target) Answer() (answer demand.Answer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.plan.Workload.Status.ReadyReplicas > 0 {
		return answer
	}
	if answer.Refusal = t.plan.Obstacle; answer.Refusal == "" {
		answer.Pods = t.plan.Starting
	}
	return answer
}

// scale labels a user's workload before it goes to zero, so that no crash can leave it asleep unmarked.
func scale(ctx context.Context, client dynamic.Interface, plan Plan, replicas int32) error {
	if sks, w := plan.Service, plan.Workload; replicas == 0 && !marks.BelongsToFunction(sks) && w.Labels[stoke.ScaledByLabelKey] != sks.Name {
		if err := label(ctx, client, w, sks.Name); err != nil {
			return err
		}
	}
	return SetReplicas(ctx, client, plan.Workload, replicas)
}

// Release gives a workload that was put to sleep back to its owner, with at least one pod.
func Release(ctx context.Context, client dynamic.Interface, w *Workload) error {
	// The label goes in the pass that this write brings about.
	if w.Replicas() == 0 {
		return SetReplicas(ctx, client, w, 1)
	}
	// Unless the cache is behind, and the workload has just gone to zero.
	metadata := map[string]any{"resourceVersion": w.ResourceVersion, "labels": map[string]any{stoke.ScaledByLabelKey: nil}}
	return patch(ctx, client, w, map[string]any{"metadata": metadata})
}

// SetReplicas writes to the workload's /scale subresource.
func SetReplicas(ctx context.Context, client dynamic.Interface, w *Workload, replicas int32) error {
	return patch(ctx, client, w, map[string]any{"metadata": map[string]any{"uid": w.UID}, "spec": map[string]any{"replicas": replicas}}, "scale")
}

func label(ctx context.Context, client dynamic.Interface, w *Workload, value string) error {
	return patch(ctx, client, w, map[string]any{"metadata": map[string]any{"uid": w.UID, "labels": map[string]any{stoke.ScaledByLabelKey: value}}})
}

func patch(ctx context.Context, client dynamic.Interface, w *Workload, change map[string]any, subresource ...string) error {
	data, err := json.Marshal(change)
	if err != nil {
		return err
	}
	_, err = client.Resource(w.Resource).Namespace(w.Namespace).Patch(ctx, w.Name, types.MergePatchType, data, metav1.PatchOptions{}, subresource...)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("scaling %s %q: %w", w.Resource.Resource, w.Name, err)
	}
	return nil
}
