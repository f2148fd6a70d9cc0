package workload

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	"knative.dev/pkg/kmeta"

	duckv1 "stoke.dev/stoke/pkg/apis/duck/v1"
	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/testutil"
)

const (
	mark   = `{"metadata":{"labels":{"stoke.dev/scaled-by":"wiki"},"uid":"uid"}}`
	unmark = `{"metadata":{"labels":{"stoke.dev/scaled-by":null},"resourceVersion":"7"}}`
)

func scaleTo(replicas string) string {
	return `scale {"metadata":{"uid":"uid"},"spec":{"replicas":` + replicas + `}}`
}

func scalable(replicas int32) *duckv1.PodScalable {
	return &duckv1.PodScalable{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app", UID: "uid"}, Spec: duckv1.PodScalableSpec{Replicas: &replicas}}
}

func service() *v1.ServerlessService {
	return &v1.ServerlessService{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "wiki"},
		Spec:       v1.ServerlessServiceSpec{ScaleTargetRef: &v1.ScaleTargetRef{APIVersion: "apps/v1", Kind: "Deployment", Name: "app"}},
		Status:     v1.ServerlessServiceStatus{Limits: &v1.Limits{MaxPods: 3}},
	}
}

// fixture records the patches that are sent. They are never applied to a cache.
type fixture struct {
	*Replicas
	time    *clocktesting.FakeClock
	patches []string
	err     error
}

func newFixture(t *testing.T, replicas int32) *fixture {
	f, client := &fixture{time: clocktesting.NewFakeClock(time.Now())}, dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	client.PrependReactor("patch", "deployments", func(a clienttesting.Action) (bool, runtime.Object, error) {
		f.patches = append(f.patches, strings.TrimSpace(a.GetSubresource()+" "+string(a.(clienttesting.PatchAction).GetPatch())))
		return true, nil, f.err
	})
	f.Replicas = NewReplicas(t.Context(), client, f.time)
	f.Follow(State{Service: service(), Workload: &Workload{scalable(replicas), appsv1.SchemeGroupVersion.WithResource("deployments")}})
	return f
}

func asleep(p *State) { p.Workload.Labels = map[string]string{stoke.ScaledByLabelKey: "wiki"} }

func TestResize(t *testing.T) {
	user := func(*State) {}
	function := func(p *State) {
		p.Service.OwnerReferences = []metav1.OwnerReference{*kmeta.NewControllerRef(&v1.Function{})}
	}
	proof := func(p *State) { p.Workload.Annotations = map[string]string{labels.ProofPodsKey: "5"} }
	hpa := func(p *State) { p.Service.Spec.Scaling.TargetCPUPercent = new(int32(70)) }
	for name, test := range map[string]struct {
		prepare  func(*State)
		from, to int32
		want     []string
	}{
		"no change":                  {user, 2, 2, nil},
		"down":                       {user, 2, 1, []string{scaleTo("1")}},
		"marked before it sleeps":    {user, 1, 0, []string{mark, scaleTo("0")}},
		"marked once":                {asleep, 1, 0, []string{scaleTo("0")}},
		"a Function's is not marked": {function, 1, 0, []string{scaleTo("0")}},
		"a proof, within maxPods":    {proof, 0, 0, []string{scaleTo("3")}},
		"an HPA is left alone":       {hpa, 3, 1, nil},
		"but cannot start from zero": {hpa, 0, 1, []string{scaleTo("1")}},
	} {
		f := newFixture(t, test.from)
		test.prepare(&f.state)
		for range 2 {
			f.Resize(test.to)
			testutil.Must(f.Flush(t.Context()))
			testutil.Check(t, name, test.want, f.patches)
		}
	}
}

func TestGrowWritesAtOnceAndIsBelievedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		for _, pods := range []int32{2, 2, 1} {
			f.Grow(pods)
			synctest.Wait()
		}
		testutil.Check(t, "Patches", []string{scaleTo("2")}, f.patches)
		testutil.Check(t, "Pods", 2, f.Size().Pods)
		f.time.Step(testutil.Must(f.Flush(t.Context())))
		testutil.Check(t, "Pods when the cache still disagrees", 0, f.Size().Pods)

		f.Grow(1)
		synctest.Wait()
		recreated := &Workload{PodScalable: scalable(0)}
		recreated.UID = "new"
		f.Follow(State{Service: service(), Workload: recreated})
		testutil.Check(t, "Pods of a recreated workload", 0, f.Size().Pods)
	})
}

func TestWorkloadThatCannotBeMarkedStaysAwake(t *testing.T) {
	f := newFixture(t, 1)
	f.err = errors.New("forbidden")
	f.Resize(0)
	if _, err := f.Flush(t.Context()); !errors.Is(err, f.err) {
		t.Error("Flush() =", err)
	}
	testutil.Check(t, "Patches", []string{mark}, f.patches)
	testutil.Check(t, "Pods", 1, f.Size().Pods)
}

func TestReleaseUnmarksOnlyAWorkloadThatIsSeenAwake(t *testing.T) {
	for replicas, want := range map[int32][]string{0: {scaleTo("1")}, 2: {unmark}} {
		f := newFixture(t, replicas)
		f.state.Workload.ResourceVersion = "7"
		testutil.Check(t, "Release()", nil, Release(t.Context(), f.client, f.state.Workload))
		testutil.Check(t, "Patches", want, f.patches)
	}
}

func TestAnswer(t *testing.T) {
	f := newFixture(t, 1)
	f.state.Starting = []demand.Pod{{UID: "pod"}}
	testutil.Check(t, "While a pod starts", demand.Answer{Pods: f.state.Starting}, f.Answer())
	f.state.Obstacle = "ImagePullFailed"
	testutil.Check(t, "When it cannot", demand.Answer{Refusal: "ImagePullFailed"}, f.Answer())
	f.state.Workload.Status.ReadyReplicas = 1
	testutil.Check(t, "When another is ready", demand.Answer{}, f.Answer())
}
