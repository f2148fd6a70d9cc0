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

// lease is the lease of one bucket. Each lease has its own elector, so that it can be given up without the others.
type lease struct {
	bucket       reconciler.Bucket
	participants []participant
	config       pkgleaderelection.ComponentConfig
	logger       *zap.SugaredLogger
	lock         resourcelock.Interface
	elector      *leaderelection.LeaderElector
	heldSince    atomic.Pointer[time.Time]
	endTerm      atomic.Pointer[context.CancelFunc]

	// changing keeps a promotion from overlapping or following its demotion. client-go starts the
	// promotion in a goroutine and never waits for it.
	changing sync.Mutex
}

// newLease does not use the elector of knative.dev/pkg, which sets ReleaseOnCancel. With that option, a leader that cannot
// renew its lease goes on leading while it tries to release the lease, and so can still be leading after it has expired.
func newLease(ctx context.Context, client kubernetes.Interface, config pkgleaderelection.ComponentConfig, bucket reconciler.Bucket, participants []participant) (l *lease, err error) {
	l = &lease{bucket: bucket, participants: participants, config: config, logger: logging.FromContext(ctx).With("bucket", bucket.Name())}
	l.lock = &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: system.Namespace(), Name: bucket.Name()},
		Client:     client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: config.Identity},
	}
	l.elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          l.lock,
		LeaseDuration: config.LeaseDuration,
		RenewDeadline: config.RenewDeadline,
		RetryPeriod:   config.RetryPeriod,
		Callbacks:     leaderelection.LeaderCallbacks{OnStartedLeading: l.promote, OnStoppedLeading: func() {}},
	})
	return l, err
}

// campaign competes for the lease until ctx ends. It waits after each resignation, so that another replica gets the lease.
func (l *lease) campaign(ctx context.Context) {
	for again := true; again; again = sleep(ctx, rejoinDelayPeriods*l.config.RetryPeriod) {
		term, end := context.WithCancel(ctx)
		l.endTerm.Store(&end)
		for term.Err() == nil {
			l.elector.Run(term)
			l.stepDown(term)
		}
	}
}

func (l *lease) resign() { (*l.endTerm.Load())() }

// release clears the lease's holder, so that the next leader does not have to wait for the lease to expire.
func (l *lease) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.config.RenewDeadline)
	defer cancel()
	record, _, err := l.lock.Get(ctx)
	if err != nil || record.HolderIdentity != l.config.Identity {
		return err
	}
	record.HolderIdentity = ""
	return l.lock.Update(ctx, *record)
}

func (l *lease) promote(leading context.Context) {
	l.changing.Lock()
	defer l.changing.Unlock()
	if leading.Err() != nil {
		return
	}
	l.logger.Info("Started leading")
	for _, p := range l.participants {
		if err := p.Promote(l.bucket, p.enqueue); err != nil {
			l.logger.Fatalw("Taking up the bucket", zap.Error(err))
		}
	}
	l.heldSince.Store(new(time.Now()))
}

// stepDown demotes all the participants concurrently, so that none keeps leading while it waits for another participant or
// for the API server. The lease is released only on a resignation or a shutdown. If it was lost because it could not be
// renewed, this replica competes for it again at once.
func (l *lease) stepDown(term context.Context) {
	l.changing.Lock()
	defer l.changing.Unlock()
	if l.heldSince.Swap(nil) != nil {
		l.logger.Info("Stopped leading")
	}
	var demotions sync.WaitGroup
	defer demotions.Wait()
	for _, p := range l.participants {
		demotions.Go(func() { p.Demote(l.bucket) })
	}
	if term.Err() != nil && l.elector.IsLeader() {
		if err := l.release(context.WithoutCancel(term)); err != nil {
			l.logger.Warnw("Leaving the lease to expire", zap.Error(err))
		}
	}
}
