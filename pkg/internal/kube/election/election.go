// Package election picks the replica that leads each bucket of keys. One election serves all the reconcilers.
// knative.dev/pkg would instead hold an election for each reconciler, which costs a write a second for every lease, and
// would leave all the buckets with the first replica to start.
package election

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/hash"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/reconciler"
)

const (
	// rejoinDelayPeriods is how many retry periods a replica waits after it resigns a lease, before it competes for that
	// lease again. It must exceed the longest wait between a standby's attempts, which is 2.2 retry periods.
	rejoinDelayPeriods = 3

	// minimumTerm is how long a replica keeps a bucket beyond its share, unless another replica joins. A replica that looks
	// ready but did not take the bucket may be on a dead node. Resigning again at once would only lengthen the time in which
	// the bucket has no leader.
	minimumTerm = time.Minute
)

// Reconciler is a reconciler that acts only on the keys that its replica leads, as generated reconcilers do.
type Reconciler interface {
	controller.Reconciler
	reconciler.LeaderAware
	IsLeaderFor(types.NamespacedName) bool
}

// Election is one replica's part in the election. The zero value is ready to use.
type Election struct {
	participants []participant
}

type participant struct {
	reconciler.LeaderAware
	enqueue func(reconciler.Bucket, types.NamespacedName)
}

// Join registers a reconciler for the election to promote and demote. On a promotion, enqueue is called with each key in the
// bucket. Join must be called before Run.
func (e *Election) Join(r reconciler.LeaderAware, enqueue func(types.NamespacedName)) {
	e.participants = append(e.participants, participant{r, func(bucket reconciler.Bucket, key types.NamespacedName) {
		if bucket.Has(key) {
			enqueue(key)
		}
	}})
}

// Run acquires any bucket that is free, and resigns the buckets that exceed this replica's share. replicas returns the
// number of ready replicas. When ctx ends, Run gives up all its buckets and then returns.
func (e *Election) Run(ctx context.Context, client kubernetes.Interface, config leaderelection.ComponentConfig, replicas func() int) (err error) {
	if config.Identity, err = leaderelection.UniqueID(); err != nil {
		return err
	}
	names := sets.New[string]()
	for i := range config.Buckets {
		names.Insert(fmt.Sprintf("%s.%02d-of-%02d", config.Component, i, config.Buckets))
	}
	var leases []*lease
	for _, bucket := range hash.NewBucketSet(names).Buckets() {
		l, err := newLease(ctx, client, config, bucket, e.participants)
		if err != nil {
			return err
		}
		leases = append(leases, l)
	}

	var campaigns sync.WaitGroup
	defer campaigns.Wait()
	for _, l := range leases {
		campaigns.Go(func() { l.campaign(ctx) })
	}
	for before := replicas(); sleep(ctx, config.RetryPeriod); {
		now := max(replicas(), 1)
		for _, l := range surplus(leases, now) {
			if since := l.heldSince.Load(); since != nil && (now > before || time.Since(*since) > minimumTerm) {
				l.resign()
			}
		}
		before = now
	}
	return nil
}

// surplus returns the leases that this replica holds beyond its fair share.
func surplus(leases []*lease, replicas int) []*lease {
	var held []*lease
	for _, l := range leases {
		if l.heldSince.Load() != nil {
			held = append(held, l)
		}
	}
	share := (len(leases) + replicas - 1) / replicas
	return held[min(share, len(held)):]
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
