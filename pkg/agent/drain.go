package agent

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/loader"
)

const (
	drainPollInterval = 50 * time.Millisecond

	// reportPatience is how long a loader has to say that it has tasks, when no other work would be waited for.
	reportPatience = time.Second

	// maxQuiet is how long a job that cannot be seen may sleep. It is the default timeout. With no such bound, a function
	// with a timeout of an hour would leave a pod behind for an hour after each wake.
	maxQuiet = time.Minute
)

// drain returns once the function has no connection, no gateway can open one, and the work that its calls have
// left is done. Only the kubelet's grace period bounds it.
func (p *pod) drain(hasConnections func() bool) {
	p.mu.Lock()
	p.draining = true
	lastConfirmation := p.confirmedAt
	p.mu.Unlock()
	if isClosed(p.warm) && p.runtime != nil {
		p.runtime.Drain()
	}

	time.Sleep(time.Until(lastConfirmation.Add(claim.ConfirmationTTL)))
	for hasConnections() {
		time.Sleep(drainPollInterval)
	}
	p.awaitWork()
	close(p.drained)
}

// awaitWork gives a function until its timeout after its last call, for what it does once it has replied. It ends
// sooner if a loader says that there is nothing, or if a program with no loader has been quiet for long.
func (p *pod) awaitWork() {
	timeout, isServing := p.serving()
	_, lastCall := p.activity.sample()
	if !isServing || lastCall.IsZero() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	left, reports := time.Until(lastCall.Add(cmp.Or(timeout, maxQuiet))), p.reportsOfWork(ctx)
	if left > reportPatience {
		log.Printf("Waiting up to %s for any work that the function does after its replies", left.Round(time.Second))
	}
	if p.hasLoaderInside() {
		left = max(left, reportPatience)
	}

	tasks, quietSince := 0, lastCall
	for expiry := time.After(left); expiry != nil || tasks > 0; {
		select {
		case <-p.gone:
			p.noteTasks(tasks, "the function exited with %d of its calls or background tasks unfinished; see its log")
			return
		case <-expiry:
			if expiry = nil; left > reportPatience && tasks == 0 {
				log.Print("The timeout has passed since the last call, so whatever the function is still doing is stopped")
			}
		case work := <-reports:
			if work.Tasks != tasks {
				tasks = work.Tasks
				// The agent is killed too when the grace period ends, so it says beforehand what that would cut.
				p.noteTasks(tasks, "the pod's grace period ended with %d of its calls or background tasks unfinished; raise the timeout to give them longer")
			}
			if !work.IsQuiet {
				quietSince = time.Now()
			}
			if work.IsIdle || time.Since(quietSince) >= maxQuiet {
				return
			}
		}
	}
}

// reportsOfWork asks the loader. An image has none, but its processes can be seen from the agent's container.
func (p *pod) reportsOfWork(ctx context.Context) <-chan loader.Work {
	if p.runtime != nil {
		if reports := p.runtime.Finish(); reports != nil {
			return reports
		}
	}
	reports := make(chan loader.Work)
	go loader.WatchSigns(ctx, p.activity.proc, func(work loader.Work) {
		select {
		case reports <- work:
		case <-ctx.Done():
		}
	})
	return reports
}

// noteTasks puts the count in the agent's termination message, or empties that.
func (p *pod) noteTasks(tasks int, format string) {
	var err error
	if tasks == 0 {
		err = os.WriteFile(p.terminationLog, nil, 0o600)
	} else {
		err = (&failureError{&claim.Failure{Cause: claim.CauseCut, Message: fmt.Sprintf(format, tasks), Time: time.Now()}}).report(p.terminationLog)
	}
	if err != nil {
		log.Print("Recording the function's background tasks: ", err)
	}
}
