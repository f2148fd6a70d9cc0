package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// ErrNoTicket means that the cluster issued no ticket. Trying again does not help.
var ErrNoTicket = errors.New("the cluster gave no ticket for Stoke's API")

// requestTicket gets a ticket by creating a Function as a dry run, so nothing is stored. The API server authorizes the
// user, and the webhook returns the signed ticket in its refusal.
func requestTicket(ctx context.Context, client *kube.Client) (string, error) {
	secret := rand.Text()
	request := &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: "ticket-request", Annotations: map[string]string{ticket.RequestKey: ticket.Challenge(secret)}}}
	_, err := client.Stoke.Functions(client.Namespace).Create(ctx, request, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch cause, isIssued := apierrors.StatusCause(err, ticket.Cause); {
	case isIssued:
		return ticket.WithSecret(cause.Message, secret), nil
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w, which takes the right to create Functions in the namespace %s: %w", ErrNoTicket, client.Namespace, err)
	case err == nil || apierrors.IsBadRequest(err):
		return "", fmt.Errorf("%w, so its Stoke may be older than this command: %w", ErrNoTicket, cmp.Or(err, errors.New("the request was admitted")))
	default:
		return "", err
	}
}

// requestScopedTicket gets a ticket for a user who may write nothing. The webhook checks the right that the scope takes.
func requestScopedTicket(ctx context.Context, client *kube.Client, scope ticket.Scope) (string, error) {
	secret := rand.Text()
	body, err := json.Marshal(map[string]any{
		"apiVersion": v1.SchemeGroupVersion.String(),
		"kind":       ticket.RequestKind,
		"metadata":   metav1.ObjectMeta{Name: "ticket-request"},
		"spec":       ticket.Request{Namespace: client.Namespace, Scope: scope, Challenge: ticket.Challenge(secret)},
	})
	if err != nil {
		return "", err
	}
	err = client.Stoke.RESTClient().Post().Resource(ticket.RequestResource).Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	switch cause, isIssued := apierrors.StatusCause(err, ticket.Cause); {
	case isIssued:
		return ticket.WithSecret(cause.Message, secret), nil
	case err == nil || apierrors.IsNotFound(err):
		return "", fmt.Errorf("%w, so its Stoke may be older than this command", ErrNoTicket)
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w: %w", ErrNoTicket, err)
	default:
		return "", err
	}
}
