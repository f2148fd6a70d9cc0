package webhook

import (
	"context"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

type admitsAll struct{ admissionController }

func (admitsAll) Admit(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Allowed: true}
}

func TestOnlyTheDryRunOfANewFunctionGetsATicket(t *testing.T) {
	t.Setenv(system.NamespaceEnvKey, "stoke-system")
	issuer := &ticketIssuer{admissionController: admitsAll{}, kube: kubefake.NewSimpleClientset(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", UID: "team-uid"}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "stoke-system", Name: "webhook-keys"}, Data: map[string][]byte{"tickets": []byte("key")}},
	)}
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
