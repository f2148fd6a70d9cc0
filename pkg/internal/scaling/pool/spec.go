package pool

import (
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
)

// Spec is all that a Set needs in order to start pods. It is resolved ahead of demand.
type Spec struct {
	Function *v1.Function
	Limits   *v1.Limits

	// Latest is the version of the latest revision, and Proven that of the last one that loaded, if that
	// is another. Either is nil if it cannot start, or is not for the pool.
	Latest, Proven *executor.Runnable

	// Obstacle is the reason that Latest is nil, unless waiting will mend that.
	Obstacle string

	// PrefetchBytes is how much stored code each empty pod may hold unpacked.
	PrefetchBytes int64
}

// choose adds what the Set has seen of the latest version, and the Function's status does not show yet. A proof
// lasts until it does, so that its pod cannot go unseen.
func (p *Spec) choose(latestLoaded, latestFailed bool) (serve, prove *executor.Runnable) {
	serve, prove = executor.Choose(p.Latest, p.Proven, &p.Function.Status, p.Limits)
	switch {
	case latestLoaded:
		serve = p.Latest
	case latestFailed && p.Proven != nil:
		serve = p.Proven
	}
	return serve, prove
}
