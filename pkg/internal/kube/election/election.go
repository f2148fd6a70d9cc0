// Package election picks the replica that leads each bucket of keys. knative.dev/pkg would hold an election for
// each reconciler, at a write a second for every lease, and leave all the buckets with the first replica.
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
	// standBackPeriods of retry-period outlast the longest wait between a standby's tries, which is 2.2.
	standBackPeriods = 3

	// minimumTerm is how long a replica keeps a bucket unless another one joins. A replica that is ready but let
	// the bucket go by may be on a dead node, and a second handover would lengthen the pause.
	minimumTerm = time.Minute
)

// Reconciler is one that acts only on the keys that its replica leads, as generated ones do.
type Reconciler interface {
	controller.Reconciler
	reconciler.LeaderAware
	IsLeaderFor(types.NamespacedName) bool
}

// Election is one replica's part in it. The zero value is ready to use.
type Election struct {
	members []member
}

type member struct {
	reconciler.LeaderAware
	enqueue func(reconciler.Bucket, types.NamespacedName)
}

// Join has the election promote and demote a reconciler. A promotion gives each of the bucket's keys to enqueue. Join
// must be called before Run.
func (e *Election) Join(r reconciler.LeaderAware, enqueue func(types.NamespacedName)) {
	e.members = append(e.members, member{r, func(bucket reconciler.Bucket, key types.NamespacedName) {
		if bucket.Has(key) {
			enqueue(key)
		}
	}})
}

// Run takes any bucket that is free, and gives up those beyond its share among the ready replicas. When ctx
// ends, it returns once it has given up all of them.
func (e *Election) Run(ctx context.Context, client kubernetes.Interface, config leaderelection.ComponentConfig, replicas func() int) (err error) {
	if config.Identity, err = leaderelection.UniqueID(); err != nil {
		return err
	}
	names := sets.New[string]()
	for i := range config.Buckets {
		names.Insert(fmt.Sprintf("%s.%02d-of-%02d", config.Component, i, config.Buckets))
	}
	var seats []*seat
	for _, bucket := range hash.NewBucketSet(names).Buckets() {
		s, err := newSeat(ctx, client, config, bucket, e.members)
		if err != nil {
			return err
		}
		seats = append(seats, s)
	}

	var contests sync.WaitGroup
	defer contests.Wait()
	for _, s := range seats {
		contests.Go(func() { s.contest(ctx) })
	}
	for before := replicas(); sleep(ctx, config.RetryPeriod); {
		now := max(replicas(), 1)
		for _, s := range surplus(seats, now) {
			if since := s.heldSince.Load(); since != nil && (now > before || time.Since(*since) > minimumTerm) {
				s.resign()
			}
		}
		before = now
	}
	return nil
}

// surplus returns the seats beyond a replica's share.
func surplus(seats []*seat, replicas int) []*seat {
	var held []*seat
	for _, s := range seats {
		if s.heldSince.Load() != nil {
			held = append(held, s)
		}
	}
	share := (len(seats) + replicas - 1) / replicas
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
