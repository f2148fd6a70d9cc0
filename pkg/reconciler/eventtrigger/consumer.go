package eventtrigger

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/kmap"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/child"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/kube/podtemplate"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

// membersOf returns the triggers that share a consumer, eldest first.
func (r *reconciler) membersOf(namespace, consumer string) []*v1.EventTrigger {
	members := r.members.Unsorted(index.Key(namespace, consumer))
	slices.SortFunc(members, index.ByAge)
	return members
}

// reconcileConsumer writes the Deployment of t's consumer, if t is the eldest of its triggers or the Deployment does not exist. Every
// trigger thus sees for itself why one cannot be made.
func (r *reconciler) reconcileConsumer(ctx context.Context, t *v1.EventTrigger, namespace *corev1.Namespace, reader *references.Pass) error {
	if err := r.pruneConsumers(ctx, t, func(d *appsv1.Deployment) bool { return len(r.members.Unsorted(index.Key(d.Namespace, d.Name))) > 0 }); err != nil {
		return err
	}
	var have *appsv1.Deployment
	for _, d := range r.deployments.Unsorted(t.Namespace) {
		if d.Name == consumerName(t) {
			have = d
		}
	}
	members := r.membersOf(t.Namespace, consumerName(t))
	if len(members) == 0 || have != nil && members[0].UID != t.UID {
		return podstatus.RefusalOf(have)
	}

	key := makeKeySecret(t, r.keys.ConsumerSeed(namespace.UID))
	have, err := r.deploy(ctx, have, makeDeployment(members, key, r.image, r.keys, config.FromContext(ctx)))
	if err != nil {
		return err
	}
	if content, _ := reader.Read(ctx, references.Secret, key.Name); content == nil {
		// The Deployment owns the Secret, so that Stoke needs no right to change or delete one.
		key.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: have.Name, UID: have.UID}}
		if _, err := r.kube.CoreV1().Secrets(t.Namespace).Create(ctx, key, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating the consumer's Secret: %w", err)
		}
	}
	return podstatus.RefusalOf(have)
}

// deploy stands in for child.Reconcile, which is for a child with a single owner.
func (r *reconciler) deploy(ctx context.Context, have, want *appsv1.Deployment) (*appsv1.Deployment, error) {
	client := r.kube.AppsV1().Deployments(want.Namespace)
	if have == nil {
		created, err := client.Create(ctx, want, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			created, err = client.Get(ctx, want.Name, metav1.GetOptions{})
		}
		if err != nil {
			return nil, fmt.Errorf("creating the Deployment %q: %w", want.Name, err)
		}
		have = created
	}
	if !equality.Semantic.DeepEqual(have.Spec.Selector, want.Spec.Selector) {
		return nil, &problem.Error{Reason: v1.ReasonNameTaken, Unwatched: true,
			Message: fmt.Sprintf("the name is taken: Deployment %q exists and belongs to something else", want.Name)}
	}
	repaired := have.DeepCopy()
	podtemplate.KeepRestart(&have.Spec.Template, &want.Spec.Template)
	want.Spec.ProgressDeadlineSeconds = have.Spec.ProgressDeadlineSeconds
	repaired.Labels, repaired.OwnerReferences, repaired.Spec = kmap.Union(have.Labels, want.Labels), want.OwnerReferences, want.Spec
	if equality.Semantic.DeepEqual(have, repaired) {
		return have, nil
	}
	updated, err := client.Update(ctx, repaired, metav1.UpdateOptions{})
	if err != nil {
		return nil, fmt.Errorf("updating the Deployment %q: %w", want.Name, err)
	}
	return updated, nil
}

// pruneConsumers deletes the Deployments that t owns and that are not wanted. Kubernetes removes one whose triggers have all been
// deleted, but not one whose last trigger has changed its service account.
func (r *reconciler) pruneConsumers(ctx context.Context, t *v1.EventTrigger, isWanted func(*appsv1.Deployment) bool) error {
	return child.Prune(ctx, r.kube.AppsV1().Deployments(t.Namespace), r.deployments.Unsorted(t.Namespace), func(d *appsv1.Deployment) bool {
		return !slices.ContainsFunc(d.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == t.UID }) || isWanted(d)
	})
}
