// Package logcollector copies what functions' pods print to the store.
package logcollector

import (
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	namespaceinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/namespace"
	podinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/pod/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/kube/shutdown"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/trust/keys"
	"stoke.dev/stoke/pkg/reconciler/logcollector/internal/collect"
)

// NewController returns a controller whose keys are the pods that have been given to a function.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	pods, logger := podinformer.Get(ctx, labels.RoleKey), logging.FromContext(ctx).Named("logcollector")
	r := &reconciler{pods: pods.Lister(), namespaces: namespaceinformer.Get(ctx).Lister()}
	impl := controller.NewContext(ctx, r, controller.ControllerOptions{WorkQueueName: "logcollector", Logger: logger})

	eachPod := func(use func(types.NamespacedName)) {
		all, _ := r.pods.List(k8slabels.Everything()) // A lister does not fail.
		for _, pod := range all {
			if hasFunction(pod) {
				use(index.KeyOf(pod))
			}
		}
	}
	resync := pace.LanesOf(ctx, impl).Slow()
	configs := config.Watch(ctx, watcher, func() { eachPod(resync.EnqueueKey) }, config.StoreName, config.NamespacesName)
	settings := func() config.StoreSettings { return configs.Load().Store }
	client, err := newLogClient(injection.GetConfig(ctx))
	if err != nil {
		logger.Fatalw("Making the client for pods' logs", zap.Error(err))
	}
	jobs := collect.New(ctx, collect.Options{
		Pods:     client,
		Store:    storage.New(storage.Options{Settings: settings, Secrets: kubeclient.Get(ctx).CoreV1().Secrets(system.Namespace()), Keys: keys.FromContext(ctx).AsGateway}),
		Settings: settings,
		Limits:   collect.DefaultLimits,
		Logger:   logger,
		Meter:    telemetry.Meter(),
	})
	r.config, r.collector = configs.Load, jobs
	// The lines in memory are stored before the process exits.
	shutdown.After(ctx, jobs.Wait)

	r.PromoteFunc = func(bucket pkgreconciler.Bucket, enqueue func(pkgreconciler.Bucket, types.NamespacedName)) error {
		eachPod(func(key types.NamespacedName) {
			if bucket.Has(leaderKey(key)) {
				enqueue(pkgreconciler.UniversalBucket(), key)
			}
		})
		return nil
	}
	r.DemoteFunc = func(bucket pkgreconciler.Bucket) {
		r.collector.StopAll(func(key types.NamespacedName) bool { return bucket.Has(leaderKey(key)) })
	}
	index.Watch(pods.Informer(), cache.FilteringResourceEventHandler{
		FilterFunc: labels.HasLabel(labels.FunctionUIDKey),
		Handler:    index.HandleChanges(collect.StateOf, func(pod *corev1.Pod) { impl.Enqueue(pod) }),
	})
	return impl
}

// newLogClient returns a client with connections of its own, so that a flood of lines delays no watch and no renewal of a
// lease. The collector paces its own requests.
func newLogClient(shared *rest.Config) (corev1client.PodsGetter, error) {
	config := rest.CopyConfig(shared)
	config.QPS, config.RateLimiter = -1, nil
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tlsConfig
	// By default, each stream that waits for the store could buffer 4 MiB.
	transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 128 << 10, SendPingTimeout: 30 * time.Second}
	authenticated, err := rest.HTTPWrappersForConfig(config, transport)
	if err != nil {
		return nil, err
	}
	return corev1client.NewForConfigAndClient(config, &http.Client{Transport: authenticated})
}
