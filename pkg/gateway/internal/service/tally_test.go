package service

import (
	"testing"

	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestDivertedRequestIsDemandButNotLoad(t *testing.T) {
	s := &Service{UID: "released", tally: NewTally("gateway")}
	s.Enter()
	s.EnterDiverted()
	active, _, _ := s.Load()
	testutil.Check(t, "Active requests", 1, active)
	testutil.Check(t, "Counts", []demand.Count{{UID: "released", Requests: 2}}, s.tally.snapshot(true).Counts)

	s.Leave()
	s.LeaveDiverted()
	s.tally.snapshot(true)
	testutil.Check(t, "Counts once the peak has passed", nil, s.tally.snapshot(true).Counts)
}
