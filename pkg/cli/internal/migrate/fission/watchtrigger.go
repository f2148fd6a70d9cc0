package fission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/migrate/output"
)

// watchAccount is shared by a namespace's watches, so that they also share a consumer.
const watchAccount = "stoke-watch"

// watchable are the kinds that Fission can watch.
var watchable = []schema.GroupVersionKind{
	corev1.SchemeGroupVersion.WithKind("Pod"), corev1.SchemeGroupVersion.WithKind("Service"), corev1.SchemeGroupVersion.WithKind("ReplicationController"),
	{Group: "batch", Version: "v1", Kind: "Job"},
}

// watchTrigger also adds the rights that the watch needs. Fission watched with its own.
func (c *converter) watchTrigger(d *input.Document) {
	old := d.Root.Get("spec")
	i := slices.IndexFunc(watchable, func(kind schema.GroupVersionKind) bool { return strings.EqualFold(kind.Kind, old.Get("type").Text()) })
	if i < 0 {
		old.Get("type").Skip("expected Pod, Service, ReplicationController or Job; correct it")
		return
	}
	if watched := old.Get("namespace").Text(); watched != "" && d.Namespace != "" && watched != d.Namespace {
		old.Get("namespace").Lose("a trigger watches only its own namespace; put a copy of it and its function in %s", watched)
	}
	old.Get("labelselector").NoteIfSet("left out, since Fission ignores it; to apply it, set selector")

	kind := watchable[i]
	t := &v1.EventTrigger{ObjectMeta: c.Meta(d, "EventTrigger"), Spec: v1.EventTriggerSpec{
		Target: c.target(d, old.Get("functionref")), ServiceAccountName: watchAccount,
		Source: v1.EventSource{Kubernetes: &v1.KubernetesSource{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}},
	}}
	rights := metav1.ObjectMeta{Namespace: t.Namespace, Name: watchAccount + "-" + t.Name}
	objects := []output.Object{t,
		&rbacv1.Role{ObjectMeta: rights, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{kind.Group}, Resources: []string{strings.ToLower(kind.Kind) + "s"}, Verbs: []string{"list", "watch"}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: rights, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: rights.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: watchAccount}},
		},
	}
	if !c.withWatchAccount.Has(t.Namespace) {
		objects = append(objects, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: watchAccount}})
	}
	if c.Add(d, objects...); !d.Skipped() {
		c.withWatchAccount.Insert(t.Namespace)
	}
}
