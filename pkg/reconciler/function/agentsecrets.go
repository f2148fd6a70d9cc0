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

// missingAgentSecrets returns the names of the Secrets that the versions' agents need and that do not exist yet. It reads
// them through the cache of references, because no informer holds Secrets.
func missingAgentSecrets(ctx context.Context, reader *references.Pass, runnables ...*executor.Runnable) sets.Set[string] {
	missing := sets.New[string]()
	for _, runnable := range runnables {
		if runnable == nil {
			continue
		}
		// No version has both an announce key and a ticket.
		if secret := cmp.Or(runnable.AnnounceKey, runnable.Ticket); secret != nil {
			// A Secret that cannot be read counts as missing. If the cause persists, the attempt to create the Secret
			// reports it.
			if content, _ := reader.Read(ctx, references.Secret, secret.Name); content == nil {
				missing.Insert(secret.Name)
			}
		}
	}
	return missing
}

// createTicket creates the Secret with which agents use the store. It must run before the Deployment is written, because
// the kubelet is slow to retry once it has found a Secret missing. Code with a URL or an image can be downloaded from
// there without a ticket, so a failure is an error only for source.stored.
func (r *reconciler) createTicket(ctx context.Context, fn *v1.Function, runnable *executor.Runnable) error {
	runnable.Ticket.OwnerReferences = []metav1.OwnerReference{*kmeta.NewControllerRef(fn)}
	_, err := r.kube.CoreV1().Secrets(fn.Namespace).Create(ctx, runnable.Ticket, metav1.CreateOptions{})
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		return nil
	case runnable.IsStored():
		return fmt.Errorf("creating the Secret with which pods fetch stored code: %w", err)
	default:
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, eventSlowWake, "Each pod downloads the code from its origin without the agent's Secret: %v", err)
		return nil
	}
}

// createAnnounceKey creates the Secret with which agents sign their addresses. The Deployment owns it, so it is garbage
// collected with the Deployment, and Stoke needs no right to change or delete Secrets. Pods can serve without the key, so
// a failure only causes a warning.
func (r *reconciler) createAnnounceKey(ctx context.Context, fn *v1.Function, key *corev1.Secret, deployment *appsv1.Deployment) {
	key.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment.Name, UID: deployment.UID}}
	if _, err := r.kube.CoreV1().Secrets(key.Namespace).Create(ctx, key, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, eventSlowWake, "A wake takes about half a second longer without the agent's Secret: %v", err)
	}
}
