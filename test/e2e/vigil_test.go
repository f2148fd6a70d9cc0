//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/recorder"
	"stoke.dev/stoke/test/internal/sandbox"
)

const vigilInterval = 3 * time.Second

// vigil is a set of triggers that must come through a fault.
type vigil struct {
	recording
	quick, slow, lone, phased *v1.TimeTrigger
}

// startVigil returns once one of slow's calls is under way, as one always is from then on.
func startVigil(t *testing.T, s *sandbox.Sandbox) vigil {
	image, err := s.Cluster.RuntimeImage(t.Context(), v1.RuntimeNode)
	s.Must(err)
	deployment, sks := recorder.Workload("recorder", image)
	sks.Spec.Timeout = recorderTimeout
	s.Deploy(deployment, sks)

	all := func(spec *v1.TimeTriggerSpec) { spec.MissedRuns = v1.MissedRunsAll }
	v := vigil{
		recording: recording{Sandbox: s, t: t, request: s.Route(sks)},
		quick:     timer("quick", "/", all),
		slow:      timer("slow", "/?ms=3000", all),
		lone:      timer("lone", "/?ms=1500", forbid),
		phased:    timer("phased", "/", func(spec *v1.TimeTriggerSpec) { spec.Schedule = fmt.Sprint("@every ", vigilInterval) }),
	}
	s.AwaitReply(v.request, call.OK("{}"))
	for _, trigger := range []*v1.TimeTrigger{v.quick, v.slow, v.lone, v.phased} {
		trigger.Spec.Target.Kind = v1.TargetKindServerlessService
		s.Deploy(trigger)
	}
	v.await(v.slow, 1, time.Time{})
	return v
}

// expectNoLoss waits for the run of each second so far, and checks that the others go on in step.
func (v vigil) expectNoLoss() {
	v.t.Helper()
	now := time.Now()
	for _, trigger := range []*v1.TimeTrigger{v.quick, v.slow} {
		v.Await("every run of "+trigger.Name, func() error {
			runs := v.runsOf(trigger)
			for second := trigger.CreationTimestamp.Unix() + 1; second <= now.Unix(); second++ {
				if len(runs[second]) == 0 {
					return fmt.Errorf("none for %v", time.Unix(second, 0))
				}
			}
			return nil
		})
	}
	for _, attempt := range v.await(v.phased, 1, now) {
		if attempt.Scheduled.Sub(v.phased.CreationTimestamp.Time)%vigilInterval != 0 {
			v.t.Errorf("The run of %v is out of phase with %v", attempt.Scheduled, v.phased.CreationTimestamp)
		}
	}
}

// awaitRepeat is for after a fault that has cut a call.
func (v vigil) awaitRepeat(since time.Time) {
	v.t.Helper()
	v.Await("a run that was cut to be repeated", func() error {
		if v.repeats(v.slow, since) == 0 {
			return errors.New("no repeat")
		}
		return nil
	})
}

func (v vigil) expectNoRepeat(since time.Time) {
	v.t.Helper()
	if repeats := v.repeats(v.quick, since) + v.repeats(v.slow, since); repeats > 0 {
		v.t.Errorf("%d runs were repeated", repeats)
	}
}

func (v vigil) repeats(trigger *v1.TimeTrigger, since time.Time) (count int) {
	for _, attempts := range v.runsOf(trigger) {
		if len(attempts) > 1 && attempts[len(attempts)-1].Arrived.After(since) {
			count++
		}
	}
	return count
}

// runsOf groups a trigger's attempts by the second at which they were due.
func (v vigil) runsOf(trigger *v1.TimeTrigger) map[int64][]recorder.Attempt {
	runs := map[int64][]recorder.Attempt{}
	for _, attempt := range v.attempts(trigger) {
		second := attempt.Scheduled.Unix()
		if runs[second] = append(runs[second], attempt); attempt.ID != runs[second][0].ID {
			v.t.Fatalf("The run of %v came as %s, and again as %s", attempt.Scheduled, runs[second][0].ID, attempt.ID)
		}
	}
	return runs
}
