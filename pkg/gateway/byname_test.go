package gateway

import (
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeclient "knative.dev/pkg/client/injection/kube/client/fake"

	stokeclient "stoke.dev/stoke/pkg/client/injection/client/fake"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestCallsByNameFollowTheCallersNamespaceAndItsPolicies(t *testing.T) {
	ctx, f := watching(t)
	kube, create := kubeclient.Get(ctx), metav1.CreateOptions{}
	// The status tells the two functions apart, and neither waits for a pod.
	asleep, full := reply{Status: 503, Error: "start-timeout"}, reply{Status: 503, Error: "overloaded"}
	theirs, unique := function("fn", queueDepth(0)), function("unique", queueDepth(0))
	theirs.Status.Hosts = []string{"fn"}
	theirs.Namespace, theirs.UID, unique.Namespace = "other", "theirs", "other"
	testutil.Must(stokeclient.Get(ctx).StokeV1().ServerlessServices(namespace).Create(ctx, function("fn", startTimeout(0)), create))
	testutil.Must(stokeclient.Get(ctx).StokeV1().ServerlessServices("other").Create(ctx, unique, create))
	testutil.Must(stokeclient.Get(ctx).StokeV1().ServerlessServices("other").Create(ctx, theirs, create))
	testutil.Must(kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, create))
	caller := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "caller"}, Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "127.0.0.1"}}}}
	testutil.Must(kube.CoreV1().Pods(namespace).Create(ctx, caller, create))

	header := http.Header{}
	call := func(host string) reply {
		r := testutil.Must(http.NewRequestWithContext(ctx, http.MethodGet, f.activator.URL, nil))
		r.Host, r.Header = host, header
		return replyOf(f.activator.Client().Do(r))
	}
	eventually(t, "another namespace's function is called", func() bool { return call("fn.other") == full })
	testutil.Check(t, "A bare name", asleep, call("FN:80"))
	testutil.Check(t, "The bare name of another namespace's function", reply{Status: 404, Error: "unknown-host"}, call("unique"))

	testutil.Must(kube.NetworkingV1().NetworkPolicies("other").Create(ctx, &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: "closed"}}, create))
	eventually(t, "the policy refuses the call", func() bool { return call("fn.other") == reply{Status: 403, Error: "not-admitted"} })
	testutil.Check(t, "A call in a namespace with no policy", asleep, call("fn.team"))
	header.Set("X-Stoke-Async", "true")
	testutil.Check(t, "An async call", reply{Status: 403, Error: "not-admitted"}, call("fn.other"))
}
