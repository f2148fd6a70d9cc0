package collect

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/resource"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
)

// maxLag is how much older than the newest line that a writeLimiter has seen a line may be, and still be charged.
const maxLag = 10 * time.Second

// writeLimiter is a token bucket whose clock is the time at which lines were written, so a backlog does not count as a burst.
type writeLimiter struct {
	mu      sync.Mutex
	limiter *rate.Limiter
	latest  time.Time
}

// allow does not charge a line from a pod that lags behind the others, because the bucket's level at that time is no longer
// known. The clock never goes back, since a rate.Limiter would then refill twice for the same period.
func (w *writeLimiter) allow(at time.Time, bytes int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest = podlog.Later(w.latest, at)
	return w.latest.Sub(at) > maxLag || w.limiter.AllowN(w.latest, bytes)
}

// budget applies one rate twice. Lines that were written faster are a flood, and reads that would be faster wait.
type budget struct {
	written writeLimiter
	read    *rate.Limiter
}

func (r Rate) budget() *budget {
	return &budget{written: writeLimiter{limiter: r.limiter()}, read: r.limiter()}
}

// allowance is how much a pod may write. See Limits.PodBytes.
type allowance struct {
	pod, function, namespace *budget

	// alone holds the pod by itself to the function's rate, which catches a flood that lags behind the function's other pods.
	alone writeLimiter
}

// floodError says whose limit a line has passed.
type floodError struct {
	who   string
	limit rate.Limit

	// overdraft is how long the rate takes to pay for the refused line, which has already been downloaded.
	overdraft time.Duration
}

func (e floodError) Error() string {
	return fmt.Sprintf("%s wrote more than %sB a second", e.who, resource.NewQuantity(int64(e.limit), resource.BinarySI))
}

// charge returns a floodError if a line that was written at this time passes a rate.
func (a *allowance) charge(at time.Time, bytes int) error {
	// A node whose clock is ahead must not move the shared clocks past the other nodes' lines.
	if now := time.Now().Round(0); at.After(now) {
		at = now
	}
	overdraft := time.Duration(bytes/int(a.function.read.Limit())) * time.Second
	switch {
	case a.pod.written.allow(at, bytes):
		return nil
	case !a.alone.allow(at, bytes) || !a.function.written.allow(at, bytes):
		return floodError{"the function", a.function.read.Limit(), overdraft}
	case !a.namespace.written.allow(at, bytes):
		return floodError{"the namespace's functions", a.namespace.read.Limit(), overdraft}
	default:
		return nil
	}
}

// wait paces the reading of a backlog. The kubelet keeps the lines meanwhile.
func (a *allowance) wait(ctx context.Context, bytes int) error {
	if a.pod.read.AllowN(time.Now(), bytes) {
		return nil
	}
	if err := a.function.read.WaitN(ctx, min(bytes, a.function.read.Burst())); err != nil {
		return err
	}
	return a.namespace.read.WaitN(ctx, min(bytes, a.namespace.read.Burst()))
}
