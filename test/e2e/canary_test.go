//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

const canaryExample = "canary.yaml"

func TestCanaryFromRollbackToPromotion(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	applyExample(t, s, canaryExample)
	canary, next, trigger := &v1.Canary{ObjectMeta: s.Named("price-v2")}, &v1.Function{ObjectMeta: s.Named("price-v2")}, &v1.HTTPTrigger{ObjectMeta: s.Named("price")}
	request := s.Gateway(s.Host("canary")).Get("/price")
	s.Update(trigger, func() { trigger.Spec.Host = request.Host })
	s.AwaitAtEveryGateway(request, call.OK("3"))

	load := s.StartLoad(request, 2)
	s.AwaitReady(canary)
	awaitWeights(s, trigger, "price=0 price-v2=100")
	s.ExpectNoFailure(load)
	// A call by name, as a timer's is, passes the Canary by.
	s.AwaitReply(s.Service("price"), call.OK("3"))
	awaitPrinted(s, `(?s)gets 40%.*gets 80%.* after \d+ requests, 0 errors.*gets 100%.*has passed the last step`, "events", "--for", "stcanary/price-v2")
	awaitPrinted(s, `WEIGHT +REQUESTS +ERRORS +P99 +READY.*\nprice-v2 +price-v2 +100 +\d\d+ +0 +[\d.]+m?s +True`, "get", "stcanary")

	s.Update(next, func() { next.Spec.Source = build.IndexJS(`export default (req, res) => res.writeHead(500).end();`) })
	load = s.StartLoad(request, 2)
	s.AwaitFailure(canary, "TooManyErrors", "at 40%")
	awaitWeights(s, trigger, "price=100")
	load.Stop()
	awaitPrinted(s, `Warning +RolledBack`, "events", "--for", "stcanary/price-v2")

	s.Update(canary, func() { canary.Spec.Step = new(int32(100)) })
	s.AwaitFailure(canary, "TooManyErrors", "at 40%")
	s.Update(next, func() { next.Spec.Source = build.IndexJS(says("3.50")) })
	s.AwaitAtEveryGateway(request, call.OK("3.50"))
	load = s.StartLoad(request, 2)
	s.AwaitReady(canary)

	// From here on the old target could only show as a failure.
	s.Delete(&v1.Function{ObjectMeta: s.Named("price")})
	s.Update(trigger, func() { trigger.Spec.Targets = build.To(next.Name) })
	s.AwaitReady(trigger)
	s.AwaitReady(canary)
	s.Delete(canary)
	s.AwaitSuccesses(load, 20)
	s.ExpectNoFailure(load)
	if s.Refresh(trigger); trigger.Generation != 3 {
		t.Errorf("The trigger's spec is at generation %d, after two edits", trigger.Generation)
	}
}

func TestCanaryWithoutTrafficHoldsItsTrigger(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	old, next := build.Cold(build.Node("old", says("old"))), build.Cold(build.Node("new", says("new")))
	first, second := canaryOf("first", 30), canaryOf("second", 60)
	s.Deploy(build.Environment(v1.RuntimeNode, 1), old)
	s.Create(first)
	s.AwaitFailure(first, "TriggerMissing", `"old"`)
	s.Route(old)
	s.AwaitFailure(first, "TargetMissing", `Function "new"`)
	s.Create(next, second)
	trigger := &v1.HTTPTrigger{ObjectMeta: s.Named(old.Name)}

	awaitHold(s, first, 30, "AwaitingRequests")
	s.AwaitFailure(second, "TriggerTaken", `"first"`)
	awaitWeights(s, trigger, "old=70 new=30")

	s.Delete(first)
	awaitWeights(s, trigger, "old=40 new=60")
	s.Update(second, func() { second.Spec.ProgressDeadline = "2s" })
	s.AwaitFailure(second, "ProgressDeadlineExceeded", "minRequests")
	awaitWeights(s, trigger, "old=100")

	s.Update(second, func() {
		second.Spec.ProgressDeadline, second.Annotations = "", map[string]string{stoke.RestartedAtAnnotationKey: "now"}
	})
	awaitWeights(s, trigger, "old=40 new=60")
	s.Delete(second)
	awaitWeights(s, trigger, "old=100")
}

func TestCanaryIsNotPassedByCallsThatHang(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	old, next := build.Cold(build.Node("old", says("old"))), build.Node("new", `export default (req, res) => { if (req.url !== "/hang") res.end("new"); };`)
	s.Deploy(build.Environment(v1.RuntimeNode, 1), old, next)
	request, canary := s.Route(old), canaryOf("hangs", 100)
	s.Create(canary)
	awaitHold(s, canary, 100, "AwaitingRequests")

	for range 5 {
		go request.Get("/hang").Do(t.Context())
	}
	awaitHold(s, canary, 100, "AwaitingReplies")
	for range *canary.Spec.MinRequests {
		s.Expect(request, call.OK("new"))
	}
	s.AwaitState(canary, []int64{20, 5}, func() any { return []int64{canary.Status.CurrentStep.Requests, canary.Status.CurrentStep.Unanswered} })
	awaitHold(s, canary, 100, "AwaitingReplies")

	s.Update(canary, func() { canary.Spec.MaxLatency = "1s" })
	s.AwaitFailure(canary, "TooSlow", "the p99 of 25 requests")
}

func TestCanaryCountsGRPCErrorsOfAServiceOnce(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	old, app := build.Cold(build.Container("old", s.AppImage())), build.Deployment("app", 1, s.AppImage())
	next := build.Sleeper("new", "Deployment", app.Name, "")
	// With a hard limit, every gateway but one forwards.
	next.Spec.Protocol, next.Spec.Scaling.MaxRequestsPerPod = v1.ProtocolH2C, 5
	s.Deploy(old, app, next)
	request, canary := s.Route(old), canaryOf("grpc", 100)
	canary.Spec.To.Kind = v1.TargetKindServerlessService
	s.Create(canary)
	awaitHold(s, canary, 100, "AwaitingRequests")
	s.AwaitReply(s.Service(next.Name).Get("/show"), call.OK(""))

	gateways := s.GatewayPods()
	for i := range int(*canary.Spec.MinRequests) {
		connection, err := grpc.NewClient(gateways[i%len(gateways)], grpc.WithAuthority(request.Host), grpc.WithNoProxy(),
			grpc.WithTransportCredentials(insecure.NewCredentials()))
		s.Must(err)
		code := []codes.Code{codes.Internal, codes.NotFound, codes.Unavailable, codes.OK, codes.OK}[i%5]
		_, err = testpb.NewTestServiceClient(connection).UnaryCall(t.Context(), &testpb.SimpleRequest{ResponseStatus: &testpb.EchoStatus{Code: int32(code)}})
		if status.Code(err) != code {
			t.Errorf("UnaryCall() = %v, want %v", err, code)
		}
		s.Must(connection.Close())
	}
	s.AwaitFailure(canary, "TooManyErrors", "8 of 20 requests")
}

// It stops the controllers, so it must not call t.Parallel.
func TestCanaryResumesAfterARestart(t *testing.T) {
	s := sandbox.New(t)
	s.Deploy(build.Environment(v1.RuntimeNode, 2))
	old, next := build.Node("old", says("old")), build.Node("new", says("new"))
	s.Deploy(old, next)
	request, canary := s.Route(old), canaryOf("patient", 40)
	callNew := func(calls int) {
		for range calls {
			s.AwaitReply(request, call.OK("new"))
		}
	}
	canary.Spec.MinRequests = new(int32(4))
	s.Create(canary)
	awaitHold(s, canary, 40, "AwaitingRequests")
	callNew(4)
	awaitHold(s, canary, 80, "AwaitingRequests")
	callNew(2)
	started := canary.Status.CurrentStep.StartTime
	restoreControllersAfter(t, s)

	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", 0))
	callNew(1)
	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", cluster.Replicas))
	s.AwaitState(canary, int64(3), func() any { return canary.Status.CurrentStep.Requests })
	if got := canary.Status; got.Weight != 80 || !got.CurrentStep.StartTime.Equal(&started) {
		t.Errorf("It resumed at %d%% in a step of %v, want 80%% and %v", got.Weight, got.CurrentStep.StartTime.Format(time.StampMicro), started.Format(time.StampMicro))
	}
	callNew(1)
	awaitHold(s, canary, 100, "AwaitingRequests")
}

// canaryOf moves the requests of the trigger "old" from the Function of that name to "new".
func canaryOf(name string, step int32) *v1.Canary {
	return &v1.Canary{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.CanarySpec{HTTPTrigger: "old", From: v1.Target{Name: "old"}, To: v1.Target{Name: "new"}, Step: &step, StepCriteria: v1.StepCriteria{Interval: "1s"}},
	}
}

// awaitHold also shows that every gateway knows of the step, or the reason would be another.
func awaitHold(s *sandbox.Sandbox, canary *v1.Canary, weight int32, reason string) {
	s.AwaitState(canary, fmt.Sprint(weight, "% ", reason), func() any {
		return fmt.Sprint(canary.Status.Weight, "% ", canary.Status.GetCondition(apis.ConditionReady).GetReason())
	})
}

func awaitWeights(s *sandbox.Sandbox, trigger *v1.HTTPTrigger, want string) {
	s.AwaitState(trigger, want, func() any {
		var weights []string
		for _, target := range trigger.Status.Route.Targets {
			weights = append(weights, fmt.Sprint(target.Name, "=", *target.Weight))
		}
		return strings.Join(weights, " ")
	})
}

func awaitPrinted(s *sandbox.Sandbox, pattern string, args ...string) {
	s.Await("kubectl to print "+pattern, func() error {
		if output := s.MustKubectl(args...); !regexp.MustCompile(pattern).MatchString(output) {
			return errors.New(output)
		}
		return nil
	})
}
