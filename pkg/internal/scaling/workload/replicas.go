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
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/scaling/autoscaler"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// cacheLag is how long a count that was written is believed over a cache that does not show it.
const cacheLag = time.Second

// State is what a Replicas needs to know, as of the last reconcile pass.
type State struct {
	Service  *v1.ServerlessService
	Workload *Workload

	// Starting are pods that gateways may try before the kubelet has found them ready.
	Starting []demand.Pod

	// Obstacle is the reason that no pod will start, unless waiting will mend that.
	Obstacle string
}

// Replicas scales a workload through its /scale subresource. It implements autoscaler.PodSet.
type Replicas struct {
	// ctx has the values of the pass that made the target, for the writes that no pass waits for.
	ctx    context.Context
	client dynamic.Interface
	clock  clock.PassiveClock

	// writing puts writes in order.
	writing sync.Mutex

	mu        sync.Mutex
	state     State
	wanted    *int32
	written   int32
	writtenAt time.Time
}

// NewReplicas returns a Replicas that must be given a state before anything else.
func NewReplicas(ctx context.Context, client dynamic.Interface, clock clock.PassiveClock) *Replicas {
	return &Replicas{ctx: context.WithoutCancel(ctx), client: client, clock: clock}
}

// Follow sets the state.
func (r *Replicas) Follow(state State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.state.Workload; old == nil || old.UID != state.Workload.UID {
		r.wanted, r.writtenAt = nil, time.Time{}
	}
	r.state = state
}

func (r *Replicas) replicas() int32 {
	switch {
	case r.wanted != nil:
		return *r.wanted
	case r.clock.Since(r.writtenAt) < cacheLag:
		return r.written
	default:
		return r.state.Workload.Replicas()
	}
}

func (r *Replicas) proofPods() int32 {
	pods, _ := strconv.ParseInt(r.state.Workload.Annotations[labels.ProofPodsKey], 10, 32) // Users' workloads have none.
	return min(int32(pods), r.state.Service.Status.Limits.MaxPods)
}

// Size implements autoscaler.PodSet.
func (r *Replicas) Size() autoscaler.Size {
	r.mu.Lock()
	defer r.mu.Unlock()
	return autoscaler.Size{Pods: r.replicas(), Serving: r.state.Workload.Status.ReadyReplicas, Proving: r.proofPods() > 0}
}

// Grow writes at once, so that a wake waits for no work queue.
func (r *Replicas) Grow(pods int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pods <= r.replicas() || !r.want(pods) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(r.ctx, reconciler.DefaultTimeout)
		defer cancel()
		if _, err := r.Flush(ctx); err != nil {
			logging.FromContext(ctx).Warnw("Scaling up failed; the next report tries again", zap.Error(err))
		}
	}()
}

// Resize implements autoscaler.PodSet.
func (r *Replicas) Resize(pods int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.want(max(pods, r.proofPods()))
}

// want reports whether there is something to write. A function's HPA is left only what it cannot do
// itself: the start from zero.
func (r *Replicas) want(pods int32) bool {
	if pods == r.replicas() || r.state.Service.Spec.Scaling.TargetCPUPercent != nil && r.replicas() > 0 {
		return false
	}
	r.wanted = &pods
	return true
}

// Flush implements autoscaler.PodSet.
func (r *Replicas) Flush(ctx context.Context) (time.Duration, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	state, wanted := r.state, r.wanted
	r.mu.Unlock()

	var err error
	if wanted != nil {
		err = scale(ctx, r.client, state, *wanted)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wanted == wanted {
		r.wanted = nil
	}
	if wanted != nil && err == nil {
		r.written, r.writtenAt = *wanted, r.clock.Now()
	}
	// Someone else may have changed the count while ours was believed.
	return max(cacheLag-r.clock.Since(r.writtenAt), 0), err
}

// Answer implements autoscaler.PodSet.
func (r *Replicas) Answer() (answer demand.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Workload.Status.ReadyReplicas > 0 {
		return answer
	}
	if answer.Refusal = r.state.Obstacle; answer.Refusal == "" {
		answer.Pods = r.state.Starting
	}
	return answer
}

// scale labels a user's workload before it goes to zero, so that no crash can leave it asleep unmarked.
func scale(ctx context.Context, client dynamic.Interface, state State, replicas int32) error {
	if sks, w := state.Service, state.Workload; replicas == 0 && !labels.BelongsToFunction(sks) && w.Labels[stoke.ScaledByLabelKey] != sks.Name {
		if err := label(ctx, client, w, sks.Name); err != nil {
			return err
		}
	}
	return SetReplicas(ctx, client, state.Workload, replicas)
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
