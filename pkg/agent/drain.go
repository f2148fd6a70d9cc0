package agent

import (
	"fmt"
	"log"
	"os"
	"time"

	"stoke.dev/stoke/pkg/internal/claim"
	"stoke.dev/stoke/pkg/internal/loader"
)

const (
	drainPollInterval = 50 * time.Millisecond

	// reportPatience is how long a loader has to say that it has tasks, when no other work would be waited for.
	reportPatience = time.Second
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

// awaitWork gives a function until its timeout after its last call, for what it does once it has replied. Only a
// loader can say sooner that there is nothing, since from outside a sleeping job looks like an idle process.
func (p *pod) awaitWork() {
	timeout, isServing := p.serving()
	_, lastCall := p.activity.sample()
	if !isServing || lastCall.IsZero() {
		return
	}
	left := time.Until(lastCall.Add(timeout))
	var reports <-chan loader.Work
	if p.runtime != nil {
		reports = p.runtime.Finish()
	}
	if reports != nil {
		left = max(left, reportPatience)
	}
	if left > reportPatience {
		log.Printf("Waiting up to %s for any work that the function does after its replies", left.Round(time.Second))
	}

	tasks := 0
	for expiry := time.After(left); expiry != nil || tasks > 0; {
		select {
		case <-p.gone:
			return
		case <-expiry:
			expiry = nil
		case work := <-reports:
			if work.Tasks != tasks {
				tasks = work.Tasks
				p.noteTasks(tasks)
			}
			if work.IsIdle {
				return
			}
		}
	}
}

// noteTasks says beforehand what the end of the grace period would cut, since the agent is then killed too.
func (p *pod) noteTasks(tasks int) {
	var err error
	if tasks == 0 {
		err = os.Truncate(p.terminationLog, 0)
	} else {
		message := fmt.Sprintf("the pod's grace period ended with %d of its background tasks unfinished; raise the timeout to give them longer", tasks)
		err = (&failureError{&claim.Failure{Cause: claim.CauseCut, Message: message, Time: time.Now()}}).report(p.terminationLog)
	}
	if err != nil {
		log.Print("Recording the function's background tasks: ", err)
	}
}
