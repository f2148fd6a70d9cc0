// Package backlog is the gateway's part in async calls. Its stages store a call in place of sending it, and answer for a call's
// Location. Its Dispatcher later takes each stored call through the remaining stages.
package backlog

import (
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	corev1listers "k8s.io/client-go/listers/core/v1"

	"stoke.dev/stoke/pkg/gateway/internal/service"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/trigger/async"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

// unknownTimeout bounds an attempt at a function that did not exist when the attempt began. The admit and send stages still
// hold it to the function's own limits.
const unknownTimeout = 48 * time.Hour

// Backlog joins the calls in the store to what the gateway knows of their functions.
type Backlog struct {
	Store      *storage.Store
	Services   *service.Registry
	Namespaces corev1listers.NamespaceLister

	logger      *zap.SugaredLogger
	storeErrors rate.Sometimes

	// waitingCallers counts the new calls that are being written to the store. Namespaces share the counters by hash, so that none
	// has to be made or removed.
	waitingCallers [256]atomic.Int32
}

// New returns a Backlog that has yet to be given its Store and its Namespaces.
func New(services *service.Registry, logger *zap.SugaredLogger) *Backlog {
	return &Backlog{Services: services, logger: logger, storeErrors: rate.Sometimes{Interval: 10 * time.Second}}
}

// logStoreError leaves most failures out, because in an outage every call has one.
func (b *Backlog) logStoreError(err error) {
	b.storeErrors.Do(func() { b.logger.Warnw("The store does not answer for async calls", zap.Error(err)) })
}

func (b *Backlog) waitingIn(namespace storage.Namespace) *atomic.Int32 {
	return &b.waitingCallers[uint8(xxhash.Sum64String(namespace.UID))]
}

// In returns the calls of a namespace.
func (b *Backlog) In(namespace storage.Namespace) storage.CallView {
	return storage.CallView{Calls: b.Store.Calls(namespace), HasPods: func(function string) bool {
		s := b.Services.ByKey(types.NamespacedName{Namespace: namespace.Name, Name: function})
		return s != nil && (hasPods(s) || hasPods(b.candidateOf(s)))
	}}
}

func hasPods(s *service.Service) bool {
	if s == nil {
		return false
	}
	_, _, pods := s.Load()
	return pods > 0
}

// candidateOf returns nil unless another service gets a share of the calls.
func (b *Backlog) candidateOf(s *service.Service) *service.Service {
	if split := s.Object().Spec.Split; split != nil {
		return b.Services.ByKey(types.NamespacedName{Namespace: s.Key.Namespace, Name: split.Service})
	}
	return nil
}

// SettingsOf returns the defaults for a function that does not exist.
func (b *Backlog) SettingsOf(key types.NamespacedName) async.Settings {
	s := b.Services.ByKey(key)
	if s == nil {
		return async.SettingsOf(nil, unknownTimeout)
	}
	timeout := delivery.TimeoutOf(s.Limits())
	if candidate := b.candidateOf(s); candidate != nil {
		timeout = max(timeout, delivery.TimeoutOf(candidate.Limits()))
	}
	return async.SettingsOf(s.Object().Spec.Async, timeout)
}

// lookUp returns the namespace that has a name now.
func (b *Backlog) lookUp(name string) (_ storage.Namespace, exists bool) {
	namespace, err := b.Namespaces.Get(name)
	if err != nil {
		return storage.Namespace{}, false
	}
	return storage.Namespace{Name: name, UID: string(namespace.UID)}, true
}

// IsCurrent is false for a namespace that has been deleted, or that belongs to another cluster with the same store.
func (b *Backlog) IsCurrent(namespace storage.Namespace) bool {
	current, _ := b.lookUp(namespace.Name)
	return current == namespace
}

func keyOf(queue storage.Queue) types.NamespacedName {
	return types.NamespacedName{Namespace: queue.Namespace.Name, Name: queue.Function}
}
