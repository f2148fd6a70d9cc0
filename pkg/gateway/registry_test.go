package gateway

import (
	"testing"
	"testing/synctest"
	"time"

	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

func TestExtraHosts(t *testing.T) {
	f := newOffline(t, "gateway")
	set := func(name, ip string, hosts ...string) {
		sks := function(name)
		sks.Status.ClusterIP, sks.Status.Hosts = ip, hosts
		f.set(sks)
	}
	expect := func(owners map[string]string) {
		t.Helper()
		for host, want := range owners {
			var got string
			if s := f.services.byHost(host); s != nil {
				got = s.key.Name
			}
			check(t, "The service of "+host, want, got)
		}
	}
	set("fn", "10.96.0.7")
	set("wiki", "", "wiki.example.com", "old.example.com", "example.com", "fn.team", "fn.team.svc", "10.96.0.7")
	expect(map[string]string{"wiki.example.com": "wiki", "example.com": "wiki", "fn.team": "fn", "fn.team.svc": "fn", "10.96.0.7": "fn"})

	set("fn", "", "wiki.example.com")
	set("wiki", "", "example.com")
	expect(map[string]string{"wiki.example.com": "fn", "old.example.com": "", "example.com": "wiki"})
	f.remove(function("wiki"))
	expect(map[string]string{"wiki.example.com": "fn", "example.com": ""})
}

func TestPauseHoldsRequests(t *testing.T) {
	sks := function("fn")
	for name, test := range map[string]struct {
		end  func(*fixture)
		want string
	}{
		"until it is lifted": {func(f *fixture) { f.services.answer(demand.Answer{UID: sks.UID, Pause: new(false)}) }, "old"},
		"until it runs out":  {func(*fixture) { <-time.After(demand.PauseTTL) }, "old"},
		"until a new pod":    {func(f *fixture) { f.set(sks, endpoint("old", 80), endpoint("new", 80)) }, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newOffline(t, "gateway")
				f.set(sks, endpoint("old", 80))
				f.services.answer(demand.Answer{UID: sks.UID, Pause: new(true)})
				f.set(sks, endpoint("old", 80))
				granted := make(chan *pod, 1)
				go func() {
					granted <- must(f.services.byKey(index.KeyOf(sks)).acquire(t.Context(), time.Now().Add(time.Hour)))
				}()
				synctest.Wait()
				check(t, "Calls that wait", 1, f.queued(sks))
				test.end(f)
				synctest.Wait()
				check(t, "Calls that still wait", 0, f.queued(sks))
				check(t, "The pod", test.want, string((<-granted).uid))
			})
		})
	}
}

func TestPodThatDrainsAndReturnsIsNoLongerPaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, sks := newOffline(t, "gateway"), function("fn")
		f.set(sks, endpoint("pod", 80))
		s := f.services.byKey(index.KeyOf(sks))
		busy := must(s.acquire(t.Context(), time.Now()))
		f.services.answer(demand.Answer{UID: sks.UID, Pause: new(true)})
		f.set(sks, notReady(endpoint("pod", 80)))
		f.services.answer(demand.Answer{UID: sks.UID, Pause: new(false)})
		f.set(sks, endpoint("pod", 80))
		if p, err := s.acquire(t.Context(), time.Now().Add(time.Hour)); p != busy {
			t.Errorf("acquire() = %v, %v, want the pod that has returned", p, err)
		}
	})
}
