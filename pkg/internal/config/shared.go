package config

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/observability"
)

// sharedConfigMap describes a ConfigMap that knative.dev/pkg defines. Stoke checks these itself, because knative.dev/pkg
// accepts a misspelt key, does not always name the key of a bad value, and exits if a value is bad at start-up.
type sharedConfigMap struct {
	keys []string

	// load parses a ConfigMap and puts the result in the context, where sharedmain looks before it reads the ConfigMap
	// itself.
	load func(context.Context, *corev1.ConfigMap) (context.Context, error)
}

func loader[T any](parse func(*corev1.ConfigMap) (T, error), store func(context.Context, T) context.Context) func(context.Context, *corev1.ConfigMap) (context.Context, error) {
	return func(ctx context.Context, cm *corev1.ConfigMap) (context.Context, error) {
		parsed, err := parse(cm)
		return store(ctx, parsed), err
	}
}

func sharedConfigMaps() map[string]sharedConfigMap {
	return map[string]sharedConfigMap{
		logging.ConfigMapName(): {
			keys: []string{"loglevel.controller", "loglevel.gateway", "loglevel.webhook", "zap-logger-config"},
			load: loader(parseLogging, logging.WithConfig),
		},
		ObservabilityName: {
			keys: []string{
				"metrics-endpoint", "metrics-export-interval", "metrics-protocol", "runtime-export-interval", "runtime-profiling",
				"tracing-endpoint", "tracing-protocol", "tracing-sampling-rate",
			},
			load: loader(parseObservability, observability.WithConfig),
		},
		leaderelection.ConfigMapName(): {
			keys: []string{"buckets", "lease-duration", "renew-deadline", "retry-period"},
			load: loader(parseLeaderElection, leaderelection.WithConfig),
		},
	}
}

// parseLogging adds the valid log levels to an error, since a bad level is the only way in which parsing can fail.
func parseLogging(cm *corev1.ConfigMap) (*logging.Config, error) {
	c, err := logging.NewConfigFromConfigMap(cm)
	if err != nil {
		return nil, fmt.Errorf("%w; expected debug, info, warn or error", err)
	}
	return c, nil
}

// parseLeaderElection also rejects the timings that would otherwise end the process when client-go checks them.
func parseLeaderElection(cm *corev1.ConfigMap) (*leaderelection.Config, error) {
	c, err := leaderelection.NewConfigFromConfigMap(cm)
	if err == nil && (c.RetryPeriod <= 0 || c.RenewDeadline <= c.RetryPeriod*6/5 || c.LeaseDuration <= c.RenewDeadline) {
		err = errors.New("lease-duration must be longer than renew-deadline, and that longer than 1.2 times retry-period")
	}
	return c, err
}

// check parses a ConfigMap, and names the keys that cause its error. It finds them by removing each key in turn, and
// seeing whether the error changes or disappears.
func (s sharedConfigMap) check(cm *corev1.ConfigMap) error {
	if s.load == nil {
		return nil
	}
	_, cause := s.load(context.Background(), cm)
	if cause == nil {
		return nil
	}
	var culprits []string
	for _, key := range slices.Sorted(maps.Keys(cm.Data)) {
		without := cm.DeepCopy()
		delete(without.Data, key)
		if _, err := s.load(context.Background(), without); err == nil || err.Error() != cause.Error() {
			culprits = append(culprits, key)
		}
	}
	return fmt.Errorf("key %q: %w", strings.Join(culprits, `" or "`), cause)
}
