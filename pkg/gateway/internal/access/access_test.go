package access

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/fake"
	corev1listers "k8s.io/client-go/listers/core/v1"
	clientgotesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/system"
	"sigs.k8s.io/yaml"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/testutil"

	_ "knative.dev/pkg/system/testing"
)

const onlyWeb = `ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]`

var (
	callerAddress = netip.MustParseAddr("10.0.1.5")
	sleeping      = &Callee{Namespace: "shop", Profile: &v1.PodProfile{Labels: map[string]string{"app": "api"}, Port: 8888, PortName: "http"}}
)

func policyOf(namespace, name, spec string) *networkingv1.NetworkPolicy {
	p := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	testutil.Must(0, yaml.UnmarshalStrict([]byte(spec), &p.Spec))
	return p
}

func podOf(namespace, app string, address netip.Addr, edits ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: app, Labels: map[string]string{"app": app}}}
	p.Status.PodIPs = []corev1.PodIP{{IP: address.String()}}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

// newGuard must be called in a bubble.
func newGuard(t *testing.T, objects ...runtime.Object) (*Guard, *fake.Clientset) {
	defer synctest.Wait()
	return startGuard(t, objects...)
}

// startGuard returns the Guard of a cluster in which only the namespace "shop" has services.
func startGuard(t testing.TB, objects ...runtime.Object) (*Guard, *fake.Clientset) {
	client, namespaces := fake.NewSimpleClientset(objects...), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for _, name := range []string{"shop", "ops", system.Namespace()} {
		testutil.Must(0, namespaces.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}}))
	}
	g := NewGuard(t.Context(), Options{
		Client: client, Namespaces: corev1listers.NewNamespaceLister(namespaces),
		HasServices: func(namespace string) bool { return namespace == "shop" },
	})
	go g.Informer.RunWithContext(t.Context())
	return g, client
}

func expect(t *testing.T, g *Guard, to *Callee, want error) {
	t.Helper()
	if got := g.Admit(t.Context(), callerAddress, to); !errors.Is(got, want) {
		t.Errorf("Admit() = %v, want %v", got, want)
	}
}

func TestPoliciesMeanWhatKubernetesSays(t *testing.T) {
	neighbour, stranger := podOf("shop", "web", callerAddress), podOf("ops", "web", callerAddress)
	for _, test := range []struct {
		name     string
		policies []string
		caller   *corev1.Pod
		want     error
	}{
		{"no policy", nil, nil, nil},
		{"one for other pods", []string{`podSelector: {matchLabels: {app: db}}`}, stranger, nil},
		{"one for egress", []string{`policyTypes: [Egress]`}, stranger, nil},
		{"no rule", []string{`policyTypes: [Ingress]`}, neighbour, ErrRefused},
		{"an empty rule", []string{`ingress: [{}]`}, nil, nil},
		{"policies add up", []string{`{}`, onlyWeb}, neighbour, nil},
		{"a pod selector is for the same namespace", []string{onlyWeb}, stranger, ErrRefused},
		{"and for those labels", []string{onlyWeb}, podOf("shop", "batch", callerAddress), ErrRefused},
		{"a namespace selector", []string{`ingress: [{from: [{namespaceSelector: {matchLabels: {team: ops}}}]}]`}, stranger, nil},
		{"leaves out the policy's own", []string{`ingress: [{from: [{namespaceSelector: {matchLabels: {team: ops}}}]}]`}, neighbour, ErrRefused},
		{"both in one peer must hold", []string{`ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: db}}}]}]`}, stranger, ErrRefused},
		{"in two, either may", []string{`ingress: [{from: [{namespaceSelector: {}}, {podSelector: {matchLabels: {app: db}}}]}]`}, stranger, nil},
		{"an expression that excludes", []string{`ingress: [{from: [{podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}}]}]`}, neighbour, ErrRefused},
		{"admits no address that is no pod's", []string{`ingress: [{from: [{namespaceSelector: {matchExpressions: [{key: x, operator: DoesNotExist}]}}]}]`}, nil, ErrNotAPod},
		{"a malformed selector admits nobody", []string{`ingress: [{from: [{podSelector: {matchExpressions: [{key: app, operator: Like}]}}]}]`}, neighbour, ErrRefused},
		{"a range", []string{`ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/16}}]}]`}, nil, nil},
		{"and its exception", []string{`ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/16, except: [10.0.1.0/24]}}]}]`}, stranger, ErrRefused},
		{"the port's number", []string{`ingress: [{ports: [{port: 8888}]}]`}, nil, nil},
		{"its name", []string{`ingress: [{ports: [{port: http}]}]`}, nil, nil},
		{"a range of ports", []string{`ingress: [{ports: [{port: 8000, endPort: 8888}]}]`}, nil, nil},
		{"any TCP port", []string{`ingress: [{ports: [{protocol: TCP}]}]`}, nil, nil},
		{"other ports", []string{`ingress: [{ports: [{port: 80}, {port: metrics}, {port: 8888, protocol: UDP}]}]`}, stranger, ErrRefused},
		{"Stoke's own pods always may", []string{`{}`}, podOf(system.Namespace(), "controller", callerAddress), nil},
		{"a pod that has ended has no address", []string{onlyWeb}, podOf("shop", "web", callerAddress, func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }), ErrNotAPod},
		{"nor has one on the host's network", []string{onlyWeb}, podOf("shop", "web", callerAddress, func(p *corev1.Pod) { p.Spec.HostNetwork = true }), ErrNotAPod},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				objects := []runtime.Object{policyOf("ops", "elsewhere", `{}`)}
				for i, spec := range test.policies {
					objects = append(objects, policyOf("shop", string(rune('a'+i)), spec))
				}
				if test.caller != nil {
					objects = append(objects, test.caller)
				}
				g, _ := newGuard(t, objects...)
				expect(t, g, sleeping, test.want)
			})
		})
	}
}

func TestCallerWaitsToBeKnown(t *testing.T) {
	warm := podOf("shop", "web", callerAddress, func(p *corev1.Pod) { p.Labels = map[string]string{labels.RoleKey: labels.RoleWarm} })
	for name, before := range map[string]*corev1.Pod{
		"until the kubelet has published its address": podOf("shop", "web", callerAddress, func(p *corev1.Pod) { p.Status.PodIPs = nil }),
		"until its claim has labelled it":             warm,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, client := newGuard(t, policyOf("shop", "a", onlyWeb), before)
				time.AfterFunc(patience/2, func() {
					testutil.Must(client.CoreV1().Pods("shop").Update(t.Context(), podOf("shop", "web", callerAddress), metav1.UpdateOptions{}))
				})
				expect(t, g, sleeping, nil)
			})
		})
	}
}

func TestAddressBelongsToItsNewestPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		successor := podOf("ops", "web", callerAddress, func(p *corev1.Pod) { p.CreationTimestamp = metav1.Now() })
		g, _ := newGuard(t, policyOf("shop", "a", onlyWeb), podOf("shop", "web", callerAddress), successor)
		expect(t, g, sleeping, ErrRefused)
	})
}

func TestRunningPodsAreJudgedByTheirOwnLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		open, closed, fresh := netip.MustParseAddrPort("10.0.2.1:8888"), netip.MustParseAddrPort("10.0.2.2:8888"), netip.MustParseAddrPort("10.0.2.3:8888")
		g, _ := newGuard(t, policyOf("shop", "a", `podSelector: {matchExpressions: [{key: app, operator: In, values: [api, closed]}]}`),
			podOf("ops", "web", callerAddress), podOf("shop", "open", open.Addr()), podOf("shop", "closed", closed.Addr()),
			podOf("shop", "fresh", fresh.Addr(), func(p *corev1.Pod) { p.Labels[labels.RoleKey] = labels.RoleWarm }))
		running := func(pods ...netip.AddrPort) *Callee {
			return &Callee{Namespace: "shop", Profile: sleeping.Profile, Pods: pods}
		}
		expect(t, g, running(open), nil)
		expect(t, g, running(open, closed), ErrRefused)
		expect(t, g, running(fresh), ErrRefused)
		expect(t, g, &Callee{Namespace: "shop"}, ErrUnavailable)
	})
}

func TestCallerIsNotLetThroughWhileTheAPIServerIsDown(t *testing.T) {
	// The default handlers sleep by the real clock.
	handlers := &utilruntime.ErrorHandlers
	defer func(original []utilruntime.ErrorHandler) { *handlers = original }(*handlers)
	*handlers = nil
	synctest.Test(t, func(t *testing.T) {
		g, client := newGuard(t, podOf("shop", "web", callerAddress))
		client.PrependReactor("list", "pods", func(clientgotesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("down") })
		testutil.Must(client.NetworkingV1().NetworkPolicies("shop").Create(t.Context(), policyOf("shop", "a", onlyWeb), metav1.CreateOptions{}))
		synctest.Wait()
		expect(t, g, sleeping, ErrUnavailable)
	})
}

func TestOnlyThePodsThatMatterAreWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, client := newGuard(t, policyOf(system.Namespace(), "gateway", `{}`), podOf("shop", "web", callerAddress))
		expectWatches := func(when string, want ...string) {
			t.Helper()
			for range 2 {
				expect(t, g, sleeping, nil)
			}
			synctest.Wait()
			var got []string
			for _, action := range client.Actions() {
				if action.Matches("watch", "pods") {
					got = append(got, action.(clientgotesting.WatchAction).GetWatchRestrictions().Fields.String())
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("New watches %s (-want, +got):\n%s", when, diff)
			}
			client.ClearActions()
		}
		callByBareName := func() {
			if got, err := g.NamespaceOf(t.Context(), callerAddress); got != "shop" || err != nil {
				t.Errorf("NamespaceOf() = %q, %v, want shop", got, err)
			}
		}
		expectWatches("with no policy")
		callByBareName()
		callByBareName()
		expectWatches("after calls by a bare name", "status.podIP=10.0.1.5")
		<-time.After(2 * addressWatchTTL)
		callByBareName()
		expectWatches("after a long pause", "status.podIP=10.0.1.5")

		policies := client.NetworkingV1().NetworkPolicies("shop")
		testutil.Must(policies.Create(t.Context(), policyOf("shop", "a", onlyWeb), metav1.CreateOptions{}))
		synctest.Wait()
		expectWatches("with a policy", "")
		testutil.Must(0, policies.Delete(t.Context(), "a", metav1.DeleteOptions{}))
		synctest.Wait()
		if g.pods.watchOfAll() != nil {
			t.Error("All pods are still watched after the last policy has gone")
		}
	})
}

// BenchmarkAdmit is what a warm call by name costs beyond a routed one, for a function with ten pods.
func BenchmarkAdmit(b *testing.B) {
	for _, policies := range []int{0, 1, 20} {
		b.Run(fmt.Sprint(policies, " policies"), func(b *testing.B) {
			callee, objects := *sleeping, []runtime.Object{podOf("shop", "web", callerAddress)}
			for i := range byte(10) {
				address := netip.AddrFrom4([4]byte{10, 0, 2, i})
				callee.Pods, objects = append(callee.Pods, netip.AddrPortFrom(address, 8888)), append(objects, podOf("shop", fmt.Sprint("api-", i), address))
			}
			for i := range policies {
				objects = append(objects, policyOf("shop", fmt.Sprint(i), onlyWeb))
			}
			g, _ := startGuard(b, objects...)
			cache.WaitForCacheSync(b.Context().Done(), g.Informer.HasSynced, func() bool { return policies == 0 || g.pods.watchOfAll() != nil })
			b.ReportAllocs()
			for b.Loop() {
				testutil.Must(0, g.Admit(b.Context(), callerAddress, &callee))
			}
		})
	}
}
