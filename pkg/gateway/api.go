package gateway

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/gateway/internal/api"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/trust/keys"
)

const (
	codeCacheDir = "/cache/code"

	// storeClaimName is the name of the PersistentVolumeClaim of the StatefulSet "store".
	storeClaimName = "data-store-0"

	// explainTimeout limits the look-up of why the store is down. It is short because an agent waits for the reply before
	// it falls back to the code's origin.
	explainTimeout = 500 * time.Millisecond
)

// newAPI returns the handler of the port for the command line and for agents.
func (g *gateway) newAPI(ctx context.Context, kube kubernetes.Interface, own *keys.Gateway, cacheDir string) (http.Handler, error) {
	logger := logging.FromContext(ctx)
	return api.NewHandler(api.Options{
		Tickets:    own.Tickets,
		Usage:      usageSource{gateway: g, apiPort: apiPort},
		Logger:     logger,
		CacheDir:   cacheDir,
		Store:      g.newStore(kube, own),
		Calls:      g.backlog,
		ServeEvent: g.eventHandler(),
		ExplainOutage: func(ctx context.Context) string {
			if g.config().Store.URL != "" {
				return ""
			}
			return explainMissingVolume(ctx, kube)
		},
		NewCallServer: func(namespace string, isRouted bool) *http.Server {
			return newServer(g.tunnelHandler(namespace, isRouted), g.timeouts, logger)
		},
	})
}

func (g *gateway) newStore(kube kubernetes.Interface, own *keys.Gateway) *storage.Store {
	return storage.New(storage.Options{
		Settings: func() config.StoreSettings { return g.config().Store },
		Secrets:  kube.CoreV1().Secrets(system.Namespace()),
		Keys:     own,
	})
}

func explainMissingVolume(ctx context.Context, kube kubernetes.Interface) string {
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	claim, err := kube.CoreV1().PersistentVolumeClaims(system.Namespace()).Get(ctx, storeClaimName, metav1.GetOptions{})
	switch {
	case err != nil || claim.Status.Phase != corev1.ClaimPending:
		return ""
	case ptr.Deref(claim.Spec.StorageClassName, "") == "":
		return "it has no volume, because the cluster has no default StorageClass"
	default:
		return "it is waiting for a volume of the StorageClass " + *claim.Spec.StorageClassName
	}
}
