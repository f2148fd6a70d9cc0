package pool

import (
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/plan"
)

// Spec is all that a Set needs in order to start pods. The scaler resolves it ahead of demand.
type Spec struct {
	Function *v1.Function

	// Facts have only the versions that run in the pool; see plan.Facts.ForPool.
	plan.Facts

	// Obstacle is that of the whole function's plan.
	Obstacle string

	// PrefetchBytes is how much stored code each empty pod may hold unpacked.
	PrefetchBytes int64
}
