package config

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/system"
)

// Store holds the current values of some of the ConfigMaps. Unlike knative.dev/pkg's store, it does not end the process
// if a ConfigMap is missing or has a bad value.
type Store struct {
	mu      sync.Mutex
	current atomic.Pointer[Config]
}

// Watch returns a Store of the named ConfigMaps, which calls onChange after an edit that changes a value.
func Watch(ctx context.Context, watcher configmap.Watcher, onChange func(), names ...string) *Store {
	s := &Store{}
	s.current.Store(Default())
	hasGoodValues := map[string]bool{}
	observe := func(cm *corev1.ConfigMap) {
		s.mu.Lock()
		defer s.mu.Unlock()
		next, err := s.Load().With(cm)
		switch {
		case err == nil:
			// An empty ConfigMap is what the watcher sends for one that is missing.
			hasGoodValues[cm.Name] = len(cm.Data) > 0
		case hasGoodValues[cm.Name]:
			// Keep all of the previous values, not only those of the bad keys. Otherwise a misspelt key would reset the
			// intended key to its default.
			next = s.Load()
		default:
			next, _ = s.Load().With(lastGood(cm))
		}
		if err != nil {
			logging.FromContext(ctx).Errorw("Keeping the last good values of "+cm.Name, zap.Error(err))
		}
		if !reflect.DeepEqual(s.current.Swap(next), next) {
			onChange()
		}
	}
	for _, name := range names {
		if w, ok := watcher.(configmap.DefaultingWatcher); ok {
			absent := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: system.Namespace(), Name: name}}
			w.WatchWithDefault(absent, fromStart(ctx, name, observe))
		} else {
			watcher.Watch(name, observe)
		}
	}
	return s
}

// Load returns the current snapshot, which must not be changed.
func (s *Store) Load() *Config { return s.current.Load() }

// ToContext implements reconciler.ConfigStore.
func (s *Store) ToContext(ctx context.Context) context.Context { return s.Load().ToContext(ctx) }

type contextKey struct{}

// ToContext implements reconciler.ConfigStore with a snapshot that never changes.
func (c *Config) ToContext(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// FromContext returns the snapshot of a reconcile pass.
func FromContext(ctx context.Context) *Config { return ctx.Value(contextKey{}).(*Config) }
