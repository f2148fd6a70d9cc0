package election

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	pkgleaderelection "knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"
)

// seat is the lease of one bucket. It has an elector of its own, so it can be given up alone.
type seat struct {
	bucket    reconciler.Bucket
	members   []member
	config    pkgleaderelection.ComponentConfig
	logger    *zap.SugaredLogger
	lock      resourcelock.Interface
	elector   *leaderelection.LeaderElector
	heldSince atomic.Pointer[time.Time]
	endTerm   atomic.Pointer[context.CancelFunc]

	// changing orders a promotion and its demotion, since client-go starts the first in a goroutine and never waits for it.
	changing sync.Mutex
}

// newSeat does without pkg's elector, which sets ReleaseOnCancel. With that, a leader that cannot renew its lease
// leads on while it tries to release it, and so beyond the lease's end.
func newSeat(ctx context.Context, client kubernetes.Interface, config pkgleaderelection.ComponentConfig, bucket reconciler.Bucket, members []member) (s *seat, err error) {
	s = &seat{bucket: bucket, members: members, config: config, logger: logging.FromContext(ctx).With("bucket", bucket.Name())}
	s.lock = &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: system.Namespace(), Name: bucket.Name()},
		Client:     client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: config.Identity},
	}
	s.elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          s.lock,
		LeaseDuration: config.LeaseDuration,
		RenewDeadline: config.RenewDeadline,
		RetryPeriod:   config.RetryPeriod,
		Callbacks:     leaderelection.LeaderCallbacks{OnStartedLeading: s.promote, OnStoppedLeading: func() {}},
	})
	return s, err
}

// contest stands back after each resignation, so that another replica gets the lease.
func (s *seat) contest(ctx context.Context) {
	for again := true; again; again = sleep(ctx, standBackPeriods*s.config.RetryPeriod) {
		term, end := context.WithCancel(ctx)
		s.endTerm.Store(&end)
		for term.Err() == nil {
			s.elector.Run(term)
			s.stepDown(term)
		}
	}
}

func (s *seat) resign() { (*s.endTerm.Load())() }

// release spares the next leader the wait for the lease to expire.
func (s *seat) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.RenewDeadline)
	defer cancel()
	record, _, err := s.lock.Get(ctx)
	if err != nil || record.HolderIdentity != s.config.Identity {
		return err
	}
	record.HolderIdentity = ""
	return s.lock.Update(ctx, *record)
}

func (s *seat) promote(leading context.Context) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if leading.Err() != nil {
		return
	}
	s.logger.Info("Started leading")
	for _, m := range s.members {
		if err := m.Promote(s.bucket, m.enqueue); err != nil {
			s.logger.Fatalw("Taking up the bucket", zap.Error(err))
		}
	}
	s.heldSince.Store(new(time.Now()))
}

// stepDown lets no member wait for another to wind down, nor for the API server. The lease is released only
// on resigning, since one that could not be renewed is contested again at once.
func (s *seat) stepDown(term context.Context) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.heldSince.Swap(nil) != nil {
		s.logger.Info("Stopped leading")
	}
	var demotions sync.WaitGroup
	defer demotions.Wait()
	for _, m := range s.members {
		demotions.Go(func() { m.Demote(s.bucket) })
	}
	if term.Err() != nil && s.elector.IsLeader() {
		if err := s.release(context.WithoutCancel(term)); err != nil {
			s.logger.Warnw("Leaving the lease to expire", zap.Error(err))
		}
	}
}
