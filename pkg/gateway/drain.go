package gateway

import (
	"context"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"knative.dev/pkg/logging"

	"stoke.dev/stoke/pkg/internal/kube/labels"
)

const (
	// unlistTimeout with no progress outlasts a change of leader, and ends the wait when no controller is left to
	// rewrite the slices.
	unlistTimeout = 45 * time.Second

	// quietPeriod with no request is the only sign that every node's proxy has caught up.
	quietPeriod  = 2 * time.Second
	quietTimeout = 20 * time.Second
)

// drainer keeps a terminating gateway serving until nothing sends it requests.
type drainer struct {
	draining atomic.Bool
	called   atomic.Bool

	// upgrades are the requests whose connections http.Server.Shutdown may not wait for.
	upgrades sync.WaitGroup
}

func (d *drainer) wrap(next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isUpgrade := r.Header.Get("Upgrade") != ""
		if isUpgrade {
			d.upgrades.Add(1)
			defer d.upgrades.Done()
		}
		if d.draining.Load() {
			d.called.Store(true)
			// Closing after a reply is safe. Closing an idle connection races with the client's next request.
			if !isUpgrade {
				w.Header().Set("Connection", "close")
			}
		}
		next(w, r)
	})
}

func (d *drainer) drain(ctx context.Context, countListings func(context.Context) (int, error)) {
	logger := logging.FromContext(ctx)
	d.draining.Store(true)
	if err := awaitUnlisting(ctx, countListings); err != nil {
		logger.Warnw("Some public Services may still list this gateway", zap.Error(err))
	}
	isQuiet := func(context.Context) (bool, error) { return !d.called.Swap(false), nil }
	if err := wait.PollUntilContextTimeout(ctx, quietPeriod, quietTimeout, false, isQuiet); err != nil {
		logger.Warn("Shutting down while requests still arrive")
	}
}

// awaitUnlisting waits for as long as the count falls, since thousands of slices take a while to rewrite.
func awaitUnlisting(ctx context.Context, countListings func(context.Context) (int, error)) error {
	fewest, since := math.MaxInt, time.Now()
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithDeadline(ctx, since.Add(unlistTimeout))
		defer cancel()
		count, err := countListings(ctx)
		switch {
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			// Stoke is being uninstalled.
			return false, err
		case err == nil && count < fewest:
			fewest, since = count, time.Now()
			return count == 0, nil
		default:
			return false, ctx.Err()
		}
	})
}

// countListings lists the public slices rather than watch them: a gateway needs them once in its life.
func countListings(ctx context.Context, client kubernetes.Interface, gateway string) (count int, _ error) {
	list, err := client.DiscoveryV1().EndpointSlices("").List(ctx, metav1.ListOptions{LabelSelector: labels.RoleKey + "=" + labels.RolePublic})
	if err != nil {
		return 0, err
	}
	for _, slice := range list.Items {
		if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.TargetRef != nil && e.TargetRef.Name == gateway }) {
			count++
		}
	}
	return count, nil
}
