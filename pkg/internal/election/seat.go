package election

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/reconciler"
)

// seat is the lease of one bucket. It has an elector of its own, so it can be given up alone.
type seat struct {
	bucket    reconciler.Bucket
	members   []member
	elector   leaderelection.Elector
	heldSince atomic.Pointer[time.Time]
	endTerm   atomic.Pointer[context.CancelFunc]
}

func newSeat(ctx context.Context, client kubernetes.Interface, config leaderelection.ComponentConfig, bucket reconciler.Bucket, members []member) (s *seat, err error) {
	s = &seat{bucket: bucket, members: members}
	config.Buckets, config.LeaseName = 1, func(uint32) string { return bucket.Name() }
	s.elector, err = leaderelection.BuildElector(leaderelection.WithStandardLeaderElectorBuilder(ctx, client, config), s, bucket.Name(), nil)
	return s, err
}

// contest stands back after each resignation, so that another replica gets the lease.
func (s *seat) contest(ctx context.Context, standBack time.Duration) {
	for again := true; again; again = sleep(ctx, standBack) {
		term, end := context.WithCancel(ctx)
		s.endTerm.Store(&end)
		s.elector.Run(term)
		end()
	}
}

func (s *seat) resign() { (*s.endTerm.Load())() }

// Promote implements reconciler.LeaderAware. The elector's own bucket has every key, so it is not passed on.
func (s *seat) Promote(reconciler.Bucket, func(reconciler.Bucket, types.NamespacedName)) (err error) {
	for _, m := range s.members {
		err = errors.Join(err, m.Promote(s.bucket, m.enqueue))
	}
	s.heldSince.Store(new(time.Now()))
	return err
}

// Demote implements reconciler.LeaderAware. The lease has gone, so no member waits for another to wind down.
func (s *seat) Demote(reconciler.Bucket) {
	s.heldSince.Store(nil)
	var demotions sync.WaitGroup
	for _, m := range s.members {
		demotions.Go(func() { m.Demote(s.bucket) })
	}
	demotions.Wait()
}
