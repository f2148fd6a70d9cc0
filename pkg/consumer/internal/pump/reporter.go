package pump

import (
	"slices"
	"sync"

	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

// Reporter keeps one trigger's report, through all versions of its subscription. A change of state is published at once. The
// figures change with each event, so they are published only with the lag.
type Reporter struct {
	publish func(subscription.Report)

	mu        sync.Mutex
	report    subscription.Report
	published subscription.Report

	// obstacles are what calls are waiting for, oldest first.
	obstacles []*problem.Error
}

// NewReporter calls publish with each report that differs from the last, one call at a time.
func NewReporter(publish func(subscription.Report)) *Reporter { return &Reporter{publish: publish} }

func (r *Reporter) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	report := r.report
	if report.IsConnected && len(r.obstacles) > 0 {
		report.Reason, report.Message = r.obstacles[0].Reason, r.obstacles[0].Message
	}
	if report != r.published {
		r.published = report
		r.publish(report)
	}
}

func (r *Reporter) begin(version string) {
	r.update(func() { r.report = subscription.Report{Version: version, Figures: r.report.Figures} })
}

func (r *Reporter) setConnected() {
	r.update(func() { r.report.IsConnected, r.report.Reason, r.report.Message = true, "", "" })
}

func (r *Reporter) setFailure(reason, message string) {
	r.update(func() {
		r.report.IsConnected, r.report.Reason, r.report.Message, r.report.Lag = false, reason, message, 0
	})
}

// addObstacle returns the function that removes it.
func (r *Reporter) addObstacle(reason, message string) (remove func()) {
	added := &problem.Error{Reason: reason, Message: message}
	r.update(func() { r.obstacles = append(r.obstacles, added) })
	return func() {
		r.update(func() {
			r.obstacles = slices.DeleteFunc(r.obstacles, func(other *problem.Error) bool { return other == added })
		})
	}
}

func (r *Reporter) setLag(lag int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Lag = lag
}

func (r *Reporter) count(change func(*subscription.Figures)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.report.Figures)
}
