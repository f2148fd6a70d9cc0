package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"
	"knative.dev/pkg/webhook"

	"stoke.dev/stoke/pkg/internal/trust/keys"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// admissionController is the set of interfaces that knative.dev/pkg looks for in a webhook's reconciler.
type admissionController interface {
	controller.Reconciler
	pkgreconciler.LeaderAware
	webhook.AdmissionController
	webhook.StatelessAdmissionController
}

// ticketIssuer answers requests for a ticket, and passes all other requests on. It needs no check of its own: the API
// server has already authenticated the user, by whatever method, and found that the user may create Functions in the
// namespace.
type ticketIssuer struct {
	admissionController
	kube kubernetes.Interface
}

// Admit returns the ticket inside a denial. Denying ends the request before a quota or a policy could reject the Function,
// which was never meant to exist.
func (i *ticketIssuer) Admit(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	challenge := challengeOf(request)
	if challenge == "" {
		return i.admissionController.Admit(ctx, request)
	}
	signed, err := i.issue(ctx, request.Namespace, challenge)
	if err != nil {
		return webhook.MakeErrorStatus("no ticket can be issued: %v", err)
	}
	return &admissionv1.AdmissionResponse{Result: &metav1.Status{
		Code:    http.StatusConflict,
		Message: "this was a request for a ticket, which is in the details",
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: ticket.Cause, Message: signed}}},
	}}
}

func challengeOf(request *admissionv1.AdmissionRequest) string {
	var object metav1.PartialObjectMetadata
	if request.Kind.Kind != "Function" || request.Operation != admissionv1.Create || !ptr.Deref(request.DryRun, false) ||
		json.Unmarshal(request.Object.Raw, &object) != nil {
		return ""
	}
	return object.Annotations[ticket.RequestKey]
}

// issue signs a ticket. It reads the key and the namespace without a cache, since tickets are requested only when people
// run commands.
func (i *ticketIssuer) issue(ctx context.Context, name, challenge string) (string, error) {
	key, err := keys.ReadTickets(ctx, i.kube.CoreV1().Secrets(system.Namespace()))
	if err != nil {
		return "", err
	}
	namespace, err := i.kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading the namespace: %w", err)
	}
	return key.Sign(ticket.Ticket{Namespace: name, NamespaceUID: string(namespace.UID), Challenge: challenge, Expires: time.Now().Add(ticket.Lifetime)})
}
