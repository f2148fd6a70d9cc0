package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"
	"knative.dev/pkg/webhook"

	"stoke.dev/stoke/pkg/apis/stoke"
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

// rightsOf says what a user must be allowed in a namespace to get a ticket of each scope through a TicketRequest.
var rightsOf = map[ticket.Scope]authorizationv1.ResourceAttributes{
	ticket.ScopeLogs:  {Verb: "get", Resource: "pods", Subresource: "log"},
	ticket.ScopeUsage: {Verb: "list", Group: stoke.GroupName, Resource: "functions"},
}

// ticketIssuer answers requests for a ticket, and passes all other requests on. The API server has already authenticated the
// user, by whatever method.
type ticketIssuer struct {
	admissionController
	kube   kubernetes.Interface
	limits *userLimits
}

// Admit implements webhook.AdmissionController. The dry run of a Function needs no check here, because the API server has
// found that the user may create Functions in the namespace.
func (i *ticketIssuer) Admit(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	isTicketRequest, challenge := request.Kind.Kind == ticket.RequestKind, challengeOf(request)
	switch {
	case !isTicketRequest && challenge == "":
		return i.admissionController.Admit(ctx, request)
	case !i.limits.allow(request.UserInfo.Username):
		return &admissionv1.AdmissionResponse{Result: &metav1.Status{
			Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Details: &metav1.StatusDetails{RetryAfterSeconds: 1},
			Message: fmt.Sprintf("the user %q has asked for more than %d tickets a second; try again in a moment", request.UserInfo.Username, ticketsPerSecond),
		}}
	case isTicketRequest:
		return i.admitTicketRequest(ctx, request)
	default:
		return i.grant(ctx, ticket.Request{Namespace: request.Namespace, Scope: ticket.ScopeFunctions, Challenge: challenge})
	}
}

func (i *ticketIssuer) admitTicketRequest(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	var object struct{ Spec ticket.Request }
	if err := json.Unmarshal(request.Object.Raw, &object); err != nil || object.Spec.Namespace == "" || object.Spec.Challenge == "" {
		return webhook.MakeErrorStatus("a TicketRequest needs spec.namespace, spec.scope and spec.challenge")
	}
	rights, isKnown := rightsOf[object.Spec.Scope]
	if !isKnown {
		return webhook.MakeErrorStatus("no ticket has the scope %q", object.Spec.Scope)
	}
	rights.Namespace = object.Spec.Namespace
	switch isAllowed, err := i.isAllowed(ctx, request.UserInfo, rights); {
	case err != nil:
		return webhook.MakeErrorStatus("the user's rights cannot be checked: %v", err)
	case !isAllowed:
		return &admissionv1.AdmissionResponse{Result: &metav1.Status{
			Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden,
			Message: fmt.Sprintf("the user %q cannot %s %s in the namespace %q", request.UserInfo.Username, rights.Verb, path.Join(rights.Resource, rights.Subresource), rights.Namespace),
		}}
	default:
		return i.grant(ctx, object.Spec)
	}
}

func (i *ticketIssuer) isAllowed(ctx context.Context, user authenticationv1.UserInfo, rights authorizationv1.ResourceAttributes) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &rights, User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := i.kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// grant returns the ticket inside a denial. Denying ends the request before a quota or a policy could reject the object,
// which was never meant to exist.
func (i *ticketIssuer) grant(ctx context.Context, request ticket.Request) *admissionv1.AdmissionResponse {
	signed, err := i.issue(ctx, request)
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
func (i *ticketIssuer) issue(ctx context.Context, request ticket.Request) (string, error) {
	key, err := keys.ReadTickets(ctx, i.kube.CoreV1().Secrets(system.Namespace()))
	if err != nil {
		return "", err
	}
	namespace, err := i.kube.CoreV1().Namespaces().Get(ctx, request.Namespace, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading the namespace: %w", err)
	}
	return key.Sign(ticket.Ticket{
		Namespace: namespace.Name, NamespaceUID: string(namespace.UID), Scope: request.Scope, Challenge: request.Challenge, Expires: time.Now().Add(ticket.Lifetime),
	})
}
