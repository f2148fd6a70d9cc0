package webhook

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/informers"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection/clients/namespacedkube/informers/factory"
	"knative.dev/pkg/system"
)

const certificatesSecret = "webhook-certs" //nolint:gosec // A Secret's name is no secret.

// withOwnSecretOnly replaces knative.dev/pkg's informer factory for the system namespace, which would list every Secret
// there, including the controller's keys. This factory selects one Secret by name, so RBAC can limit the webhook's list to
// that Secret.
func withOwnSecretOnly(ctx context.Context) context.Context {
	return context.WithValue(ctx, factory.Key{}, informers.NewSharedInformerFactoryWithOptions(
		kubeclient.Get(ctx), controller.GetResyncPeriod(ctx),
		informers.WithNamespace(system.Namespace()),
		informers.WithTweakListOptions(func(options *metav1.ListOptions) {
			options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, certificatesSecret).String()
		})))
}
