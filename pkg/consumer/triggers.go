package consumer

import (
	"context"
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/consumer/internal/pump"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

// triggers are those that this consumer runs. Each has a goroutine, so that none waits while another stops.
type triggers struct {
	logger  *slog.Logger
	run     func(context.Context, *subscription.Subscription, *pump.Reporter)
	running sync.WaitGroup

	mu             sync.Mutex
	byName         map[string]*trigger
	followers      sets.Set[*follower]
	isShuttingDown bool
}

type trigger struct {
	// wanted is nil if the trigger is to stop. stop ends the version that is running.
	wanted *subscription.Subscription
	stop   context.CancelFunc
	report subscription.Report
}

// follower is a controller's connection, with the reports that it has not been sent.
type follower struct {
	unsent  subscription.Reports
	changed chan struct{}
}

func newTriggers(logger *slog.Logger, run func(context.Context, *subscription.Subscription, *pump.Reporter)) *triggers {
	return &triggers{logger: logger, run: run, byName: map[string]*trigger{}, followers: sets.New[*follower]()}
}

// obey does not wait for a version to stop. The next one starts after it has.
func (ts *triggers) obey(command subscription.Command) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	switch t, wanted := ts.byName[command.Name], command.Subscription; {
	case ts.isShuttingDown || t == nil && wanted == nil:
	case t == nil:
		t = &trigger{wanted: wanted, stop: func() {}}
		ts.byName[command.Name] = t
		ts.running.Go(func() { ts.keepRunning(command.Name, t) })
	case wanted == nil || t.wanted == nil || wanted.Version != t.wanted.Version:
		t.wanted = wanted
		t.stop()
	}
}

func (ts *triggers) keepRunning(name string, t *trigger) {
	reporter := pump.NewReporter(func(report subscription.Report) { ts.record(name, t, report) })
	for {
		ctx, stop := context.WithCancel(context.Background())
		wanted := ts.next(name, t, stop)
		if wanted == nil {
			stop()
			return
		}
		ts.run(ctx, wanted, reporter)
		stop()
	}
}

// next returns the version to run. If there is none, it removes the trigger.
func (ts *triggers) next(name string, t *trigger, stop context.CancelFunc) *subscription.Subscription {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t.stop = stop; t.wanted == nil {
		delete(ts.byName, name)
		ts.announce(name, nil)
		ts.logger.Info("A trigger has stopped", "trigger", name)
	}
	return t.wanted
}

func (ts *triggers) record(name string, t *trigger, report subscription.Report) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	switch before := t.report; {
	case report.Reason != "" && report.Reason != before.Reason:
		ts.logger.Warn("A trigger is held up", "trigger", name, "reason", report.Reason, "message", report.Message)
	case report.Reason == "" && report.IsConnected && (before.Reason != "" || !before.IsConnected):
		ts.logger.Info("A trigger is connected", "trigger", name)
	}
	t.report = report
	ts.announce(name, &report)
}

// announce needs the lock.
func (ts *triggers) announce(name string, report *subscription.Report) {
	for f := range ts.followers {
		f.unsent[name] = report
		select {
		case f.changed <- struct{}{}:
		default:
		}
	}
}

// follow returns a follower whose first reports are those of every trigger. The caller must call unfollow.
func (ts *triggers) follow() *follower {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	f := &follower{unsent: subscription.Reports{}, changed: make(chan struct{}, 1)}
	for name, t := range ts.byName {
		f.unsent[name] = new(t.report)
	}
	ts.followers.Insert(f)
	return f
}

func (ts *triggers) unfollow(f *follower) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.followers.Delete(f)
}

func (ts *triggers) takeUnsent(f *follower) (unsent subscription.Reports) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	unsent, f.unsent = f.unsent, subscription.Reports{}
	return unsent
}

// shutDown stops every trigger, and waits until all have. The controllers hand each to the next pod as soon as it has stopped here.
func (ts *triggers) shutDown() {
	ts.mu.Lock()
	ts.isShuttingDown = true
	for _, t := range ts.byName {
		t.wanted = nil
		t.stop()
	}
	ts.mu.Unlock()
	ts.running.Wait()
}
