package function

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/kmeta"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/references"
)

// missingAgentSecrets names those of the workloads' Secrets that do not exist yet. It reads them as references,
// since no informer holds Secrets.
func missingAgentSecrets(ctx context.Context, reader *references.Pass, workloads ...*executor.Runnable) sets.Set[string] {
	missing := sets.New[string]()
	for _, w := range workloads {
		if w == nil {
			continue
		}
		// No workload has both.
		if secret := cmp.Or(w.AnnounceKey, w.Ticket); secret != nil {
			// Creating it shows any lasting cause of an error.
			if content, _ := reader.Read(ctx, references.Secret, secret.Name); content == nil {
				missing.Insert(secret.Name)
			}
		}
	}
	return missing
}

// createTicket runs before the Deployment is written, since the kubelet is slow to notice a Secret that it has missed.
// Code that has an origin loads without a ticket, so only for stored code is a refusal an error.
func (r *reconciler) createTicket(ctx context.Context, fn *v1.Function, w *executor.Runnable) error {
	w.Ticket.OwnerReferences = []metav1.OwnerReference{*kmeta.NewControllerRef(fn)}
	_, err := r.kube.CoreV1().Secrets(fn.Namespace).Create(ctx, w.Ticket, metav1.CreateOptions{})
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		return nil
	case w.IsStored():
		return fmt.Errorf("creating the Secret with which pods fetch stored code: %w", err)
	default:
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, eventSlowWake, "Each pod downloads the code from its origin without the agent's Secret: %v", err)
		return nil
	}
}

// createAnnounceKey makes the key go with the Deployment, so Stoke needs no right to change or delete a Secret.
// The pods serve without it, so a refusal fails nothing.
func (r *reconciler) createAnnounceKey(ctx context.Context, fn *v1.Function, key *corev1.Secret, deployment *appsv1.Deployment) {
	key.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment.Name, UID: deployment.UID}}
	if _, err := r.kube.CoreV1().Secrets(key.Namespace).Create(ctx, key, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, eventSlowWake, "A wake takes about half a second longer without the agent's Secret: %v", err)
	}
}
