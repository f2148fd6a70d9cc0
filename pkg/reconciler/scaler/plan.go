package scaler

import (
	"context"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/scaling/pool"
)

// plan is what a Function can run.
type plan struct {
	function *v1.Function
	limits   *v1.Limits

	// proven is nil if it is the latest. Either is nil if it cannot start.
	latest, proven *executor.Runnable

	// obstacle is the reason that neither can, unless waiting will mend that.
	obstacle string

	prefetchBytes int64
}

// plan does every look-up that a cold start would need, now.
func (r *reconciler) plan(ctx context.Context, fn *v1.Function, limits *v1.Limits) (_ *plan, err error) {
	reader := r.references.Begin(index.KeyOf(fn))
	defer reader.End()

	p, status := &plan{function: fn, limits: limits, prefetchBytes: config.FromContext(ctx).Store.PrefetchBytes}, &fn.Status
	resolve := func(name string) (*executor.Runnable, error) {
		revision, missing := r.revisions.ControllerRevisions(fn.Namespace).Get(name)
		if missing != nil {
			return nil, nil //nolint:nilerr // Its arrival enqueues the key again.
		}
		w, err := r.resolver.Resolve(ctx, reader, fn, revision)
		return w, problem.Ignore(err)
	}
	if p.latest, err = resolve(status.LatestRevision); err == nil && status.ProvenRevision != status.LatestRevision {
		p.proven, err = resolve(status.ProvenRevision)
	}

	// A Deployment that has worked before may be only restarting, which is worth the wait.
	code := status.GetCondition(v1.FunctionConditionVersionReady)
	if code.IsFalse() && p.proven == nil && (p.latest == nil || status.ProvenRevision == "") {
		p.obstacle = code.Reason
	}
	return p, err
}

func (p *plan) forPool() *pool.Spec {
	pooled := func(w *executor.Runnable) *executor.Runnable {
		if w == nil || !w.IsPooled() || w.Template == "" {
			return nil
		}
		return w
	}
	return &pool.Spec{
		Function: p.function, Limits: p.limits, Latest: pooled(p.latest), Proven: pooled(p.proven),
		Obstacle: p.obstacle, PrefetchBytes: p.prefetchBytes,
	}
}
