package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clientgotesting "k8s.io/client-go/testing"
	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

type admitsAll struct{ admissionController }

func (admitsAll) Admit(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Allowed: true}
}

func newKube() *kubefake.Clientset {
	return kubefake.NewSimpleClientset(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", UID: "team-uid"}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "stoke-system", Name: "webhook-keys"}, Data: map[string][]byte{"tickets": []byte("key")}},
	)
}

func TestOnlyTheDryRunOfANewFunctionGetsATicket(t *testing.T) {
	t.Setenv(system.NamespaceEnvKey, "stoke-system")
	issuer := &ticketIssuer{admissionController: admitsAll{}, kube: newKube(), limits: newUserLimits(0)}
	admit := func(edit func(*admissionv1.AdmissionRequest)) *admissionv1.AdmissionResponse {
		request := &admissionv1.AdmissionRequest{
			Kind: metav1.GroupVersionKind{Kind: "Function"}, Namespace: "team", Operation: admissionv1.Create, DryRun: new(true),
			// The object's own namespace is not what the API server has authorized.
			Object: runtime.RawExtension{Raw: []byte(`{"metadata": {"namespace": "other", "annotations": {"` + ticket.RequestKey + `": "` + ticket.Challenge("s") + `"}}}`)},
		}
		edit(request)
		return issuer.Admit(t.Context(), request)
	}

	presented := ticket.WithSecret(admit(func(*admissionv1.AdmissionRequest) {}).Result.Details.Causes[0].Message, "s")
	if got, err := ticket.Key("key").Verify(presented, time.Now()); err != nil || got.Namespace != "team" || got.NamespaceUID != "team-uid" || !got.IsUser() {
		t.Errorf("The ticket is %+v (%v), want a user's for the namespace team", got, err)
	}
	if _, err := ticket.Key("key").Verify(presented, time.Now().Add(ticket.Lifetime+time.Second)); err == nil {
		t.Error("The ticket does not expire")
	}
	for name, edit := range map[string]func(*admissionv1.AdmissionRequest){
		"a real write":  func(r *admissionv1.AdmissionRequest) { r.DryRun = nil },
		"an update":     func(r *admissionv1.AdmissionRequest) { r.Operation = admissionv1.Update },
		"another kind":  func(r *admissionv1.AdmissionRequest) { r.Kind.Kind = "TimeTrigger" },
		"no annotation": func(r *admissionv1.AdmissionRequest) { r.Object.Raw = []byte("{}") },
	} {
		if response := admit(edit); !response.Allowed {
			t.Errorf("%s got %+v, want it passed on", name, response.Result)
		}
	}
}

func TestATicketRequestTakesTheRightOfItsScope(t *testing.T) {
	t.Setenv(system.NamespaceEnvKey, "stoke-system")
	kube := newKube()
	ada := authenticationv1.UserInfo{Username: "ada", UID: "1", Groups: []string{"devs"}, Extra: map[string]authenticationv1.ExtraValue{"scopes": {"all"}}}
	allowed := authorizationv1.SubjectAccessReviewSpec{
		User: "ada", UID: "1", Groups: []string{"devs"}, Extra: map[string]authorizationv1.ExtraValue{"scopes": {"all"}},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: "team", Verb: "get", Resource: "pods", Subresource: "log"},
	}
	kube.PrependReactor("create", "subjectaccessreviews", func(action clientgotesting.Action) (bool, runtime.Object, error) {
		review := action.(clientgotesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
		if review.Spec.User == "unlucky" {
			return true, nil, errors.New("no answer")
		}
		review.Status.Allowed = cmp.Equal(allowed, review.Spec)
		return true, review, nil
	})
	ask := func(user authenticationv1.UserInfo, namespace string, scope ticket.Scope) *admissionv1.AdmissionResponse {
		object := testutil.Must(json.Marshal(map[string]any{"spec": ticket.Request{Namespace: namespace, Scope: scope, Challenge: ticket.Challenge("s")}}))
		return (&ticketIssuer{admissionController: admitsAll{}, kube: kube, limits: newUserLimits(0)}).Admit(t.Context(), &admissionv1.AdmissionRequest{
			Kind: metav1.GroupVersionKind{Kind: ticket.RequestKind}, Operation: admissionv1.Create, UserInfo: user, Object: runtime.RawExtension{Raw: object},
		})
	}

	granted := ask(ada, "team", ticket.ScopeLogs)
	got, err := ticket.Key("key").Verify(ticket.WithSecret(granted.Result.Details.Causes[0].Message, "s"), time.Now())
	if err != nil || granted.Allowed || got.NamespaceUID != "team-uid" || got.Scope != ticket.ScopeLogs {
		t.Errorf("The ticket is %+v (%v), want one for the logs of team, in a denial", got, err)
	}
	for want, response := range map[string]*admissionv1.AdmissionResponse{
		`"bob" cannot get pods/log in the namespace "team"`:    ask(authenticationv1.UserInfo{Username: "bob"}, "team", ticket.ScopeLogs),
		`"ada" cannot get pods/log in the namespace "missing"`: ask(ada, "missing", ticket.ScopeLogs),
		"cannot be checked: no answer":                         ask(authenticationv1.UserInfo{Username: "unlucky"}, "team", ticket.ScopeLogs),
		`no ticket has the scope ""`:                           ask(ada, "team", ticket.ScopeFunctions),
		"needs spec.namespace":                                 ask(ada, "", ticket.ScopeLogs),
	} {
		if response.Allowed || response.Result.Details != nil || !strings.Contains(response.Result.Message, want) {
			t.Errorf("Got %+v, want a refusal with %q", response.Result, want)
		}
	}
}

func TestOneUserCannotStarveTheOthersOfTickets(t *testing.T) {
	kube := newKube()
	kube.PrependReactor("create", "subjectaccessreviews", func(clientgotesting.Action) (bool, runtime.Object, error) {
		return true, &authorizationv1.SubjectAccessReview{}, nil
	})
	issuer := &ticketIssuer{admissionController: admitsAll{}, kube: kube, limits: newUserLimits(0)}
	object := testutil.Must(json.Marshal(map[string]any{"spec": ticket.Request{Namespace: "team", Scope: ticket.ScopeLogs, Challenge: "c"}}))
	ask := func(user, kind string) *admissionv1.AdmissionResponse {
		return issuer.Admit(t.Context(), &admissionv1.AdmissionRequest{
			Kind: metav1.GroupVersionKind{Kind: kind}, UserInfo: authenticationv1.UserInfo{Username: user}, Object: runtime.RawExtension{Raw: object},
		})
	}
	for n := range ticketBurst {
		ask("bob", ticket.RequestKind)
		ask(fmt.Sprint("system:serviceaccount:team:", n), ticket.RequestKind)
	}
	for user, want := range map[string]int32{
		"bob": http.StatusTooManyRequests, "system:serviceaccount:team:new": http.StatusTooManyRequests,
		"ada": http.StatusForbidden, "system:serviceaccount:other:new": http.StatusForbidden,
	} {
		testutil.Check(t, user, want, ask(user, ticket.RequestKind).Result.Code)
	}
	testutil.Check(t, "Reviews", 2*ticketBurst+2, len(kube.Actions()))
	testutil.Check(t, "Whether bob's other writes are admitted", true, ask("bob", "Function").Allowed)

	for n := range 2 * maxLimitedUsers {
		issuer.limits.allow(fmt.Sprint(n))
	}
	testutil.Check(t, "Buckets", maxLimitedUsers, issuer.limits.byUser.Len())
}
