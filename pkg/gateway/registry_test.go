package gateway

import (
	"testing"

	"stoke.dev/stoke/pkg/internal/testutil"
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
			if s := f.services.ByHost(host); s != nil {
				got = s.Key.Name
			}
			testutil.Check(t, "The service of "+host, want, got)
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
