//go:build e2e

package e2e

import (
	"net"
	"net/http"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// relayCode calls ?url=, and answers with the status and then the gateway's error or the body.
const relayCode = `export default async (req) => {
	const reply = await fetch(new URL(req.url, "http://any").searchParams.get("url"));
	return reply.status + " " + (reply.headers.get("x-stoke-error") ?? await reply.text());
};`

func via(relay call.Request, target string) call.Request {
	return relay.Get("/?url=" + url.QueryEscape(target))
}

func TestNamespaceCannotTakeAnothersRequests(t *testing.T) {
	t.Parallel()
	a, b := sandbox.New(t), sandbox.New(t)
	a.Deploy(build.Environment(v1.RuntimeNode, 1), signpost("fe"))
	b.Deploy(build.Environment(v1.RuntimeNode, 1), signpost("thief"))
	own, word, hooks := "/"+a.Namespace+"/fe", "/word-of-"+a.Namespace, a.Host("hooks")
	first := build.Trigger("fe", v1.HTTPTriggerSpec{Prefix: own, StripPrefix: true, Targets: build.To("fe")})
	a.Deploy(first,
		build.Trigger("word", v1.HTTPTriggerSpec{Prefix: word, StripPrefix: true, Targets: build.To("fe")}),
		build.Trigger("hooks", v1.HTTPTriggerSpec{Host: hooks, Path: "/in", Targets: build.To("fe")}),
		build.Trigger("wildcard", v1.HTTPTriggerSpec{Host: a.Host("*.shop"), Prefix: "/", Targets: build.To("fe")}))
	shared, err := url.Parse(first.Status.URL)
	a.Must(err)

	for name, test := range map[string]struct {
		route  v1.HTTPTriggerSpec
		reason string
	}{
		"longer":      {v1.HTTPTriggerSpec{Prefix: own + "/login"}, v1.ReasonPathTaken},
		"used-first":  {v1.HTTPTriggerSpec{Prefix: word + "/login"}, v1.ReasonPathTaken},
		"shared-host": {v1.HTTPTriggerSpec{Host: shared.Hostname(), Prefix: own}, v1.ReasonPathTaken},
		"own-name":    {v1.HTTPTriggerSpec{Host: "gateway.stoke-system", Prefix: word}, v1.ReasonPathTaken},
		"below":       {v1.HTTPTriggerSpec{Host: a.Host("eu.shop"), Prefix: "/"}, v1.ReasonHostTaken},
	} {
		test.route.Targets = build.To("thief")
		trigger := build.Trigger(name, test.route)
		b.Create(trigger)
		b.AwaitFailure(trigger, test.reason, a.Namespace)
	}
	// A wildcard may cover names that are in use, and gets only the others.
	b.Deploy(build.Trigger("wider", v1.HTTPTriggerSpec{Host: "*." + a.Namespace + ".test", Prefix: "/", Targets: build.To("thief")}))
	a.AwaitAtEveryGateway(a.Gateway(a.Host("unused")), call.OK("thief /"))

	for _, request := range []call.Request{
		a.Gateway(shared.Host).Get(own + "/login"), a.Gateway("gateway.stoke-system").Get(word + "/login"), a.Gateway(a.Host("eu.shop")).Get("/login"),
	} {
		a.Expect(request, call.OK("fe /login"))
	}
	a.Expect(a.Gateway(hooks).Get("/in"), call.OK("fe /in"))
	a.Expect(a.Gateway(hooks).Get(own), noRoute)
}

func TestCallsByNameFollowNetworkPolicies(t *testing.T) {
	t.Parallel()
	a, b := sandbox.New(t), sandbox.New(t)
	pricing, friend := build.Cold(build.Node("pricing", says("a's"))), build.Cold(build.Node("friend", relayCode))
	neighbour, stranger := build.Node("relay", relayCode), build.Node("relay", relayCode)
	a.Deploy(build.Environment(v1.RuntimeNode, 2), pricing, friend, neighbour)
	b.Deploy(build.Environment(v1.RuntimeNode, 1), build.Node("pricing", says("b's")), stranger)
	fromA, fromB, fromFriend, refused := a.Route(neighbour), b.Route(stranger), a.Route(friend), call.OK("403 not-admitted")
	fullName := "http://pricing." + a.Namespace

	b.AwaitReply(via(fromB, "http://pricing"), call.OK("200 b's"))

	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: "pricing"}, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{stoke.FunctionLabelKey: "pricing"}},
		Ingress: []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{
			{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: cluster.SystemNamespace}}},
			{PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{stoke.FunctionLabelKey: "friend"}}},
		}}},
	}}
	// A policy that is made later for a function that cannot start shows when each gateway has the first.
	sentinel, closed := build.Function("sentinel", "missing", build.IndexJS(says(""))), policy.DeepCopy()
	closed.Name, closed.Spec.PodSelector.MatchLabels[stoke.FunctionLabelKey] = "sentinel", "sentinel"
	a.Create(policy, closed, sentinel)
	for _, gateway := range a.GatewayPods() {
		host, _, _ := net.SplitHostPort(gateway)
		a.AwaitReply(call.Request{Address: net.JoinHostPort(host, "8081"), Host: "sentinel." + a.Namespace}, call.Refused(http.StatusForbidden, "not-admitted"))
	}

	b.AwaitReply(via(fromB, fullName), refused)
	a.AwaitReply(via(fromA, "http://pricing"), refused)
	a.AwaitPods(cluster.OfFunction("pricing"), 0)
	// This is the friend's cold start, so its pod does not have the function's labels yet.
	a.Expect(via(fromFriend, "http://pricing"), call.OK("200 a's"))
	b.Expect(via(fromB, fullName), refused)
	a.Expect(a.Route(pricing), call.OK("a's"))

	timer := build.TimeTrigger("tick", "pricing", build.EverySecond)
	a.Deploy(timer)
	a.AwaitState(timer, true, func() any { return timer.Status.LastRun != nil })
	if got := timer.Status.LastRun.Result; got != v1.RunSucceeded {
		t.Errorf("The timer's run has the result %s, want %s", got, v1.RunSucceeded)
	}

	a.Delete(policy)
	b.AwaitReply(via(fromB, fullName), call.OK("200 a's"))
}
