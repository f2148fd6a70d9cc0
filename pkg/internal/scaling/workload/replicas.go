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

// cacheLag is how long after a write the written replica count is trusted instead of the cache, which may not show it yet.
const cacheLag = time.Second

// State is what a Replicas needs to know, as of the last reconcile pass.
type State struct {
	Service  *v1.ServerlessService
	Workload *Workload

	// Starting are pods that gateways may try before the kubelet has found them ready.
	Starting []demand.Pod

	// ProofPods is the least number of pods that the scaler's plan needs for a proof. The workload's annotation may ask for more.
	ProofPods int32

	// Obstacle is the reason why no pod will start. It is empty if a pod may still start, so that callers should wait.
	Obstacle string
}

// Replicas scales a workload through its /scale subresource. It implements autoscaler.PodSet.
type Replicas struct {
	// ctx carries the values of the pass that created this Replicas. It is used for the writes that Grow
	// makes outside any pass.
	ctx    context.Context
	client dynamic.Interface
	clock  clock.PassiveClock

	// writing serializes the writes to the API server.
	writing sync.Mutex

	mu        sync.Mutex
	state     State
	wanted    *int32
	written   int32
	writtenAt time.Time
}

// NewReplicas returns a Replicas. Follow must be called before any other method.
func NewReplicas(ctx context.Context, client dynamic.Interface, clock clock.PassiveClock) *Replicas {
	return &Replicas{ctx: context.WithoutCancel(ctx), client: client, clock: clock}
}

// Follow replaces the state with what the current pass has found.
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
	return min(max(int32(pods), r.state.ProofPods), r.state.Service.Status.Limits.MaxPods)
}

// Size implements autoscaler.PodSet.
func (r *Replicas) Size() autoscaler.Size {
	r.mu.Lock()
	defer r.mu.Unlock()
	return autoscaler.Size{Pods: r.replicas(), Serving: r.state.Workload.Status.ReadyReplicas, Proving: r.proofPods() > 0}
}

// Grow starts the write at once, in the background, so that waking a workload does not wait for a work queue.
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

// want records the replica count to write, and reports whether a write is needed. If the function has an HPA, want only
// scales up from zero, which an HPA cannot do, and leaves all other scaling to the HPA.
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
	// Ask for another pass once the cache is trusted again, because someone else may have changed the count in the meantime.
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

// scale sets the replica count. It labels a user's workload before scaling it to zero, so that a crash of the controller
// cannot leave the workload at zero with no record that Stoke must wake it.
func scale(ctx context.Context, client dynamic.Interface, state State, replicas int32) error {
	if sks, w := state.Service, state.Workload; replicas == 0 && !labels.BelongsToFunction(sks) && w.Labels[stoke.ScaledByLabelKey] != sks.Name {
		if err := label(ctx, client, w, sks.Name); err != nil {
			return err
		}
	}
	return SetReplicas(ctx, client, state.Workload, replicas)
}

// Release returns a workload that Stoke scaled to zero to its owner's control, with at least one pod.
func Release(ctx context.Context, client dynamic.Interface, w *Workload) error {
	// Scale up first. That write causes another pass, which removes the label.
	if w.Replicas() == 0 {
		return SetReplicas(ctx, client, w, 1)
	}
	// The resourceVersion makes the patch fail if the cache is behind, because the workload may have
	// just been scaled to zero.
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
