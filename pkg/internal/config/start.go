package config

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

type atStartKey string

// ReadAtStart reads the ConfigMaps ahead of sharedmain. A bad one of knative.dev/pkg's then gives way to its
// last good values instead of ending the process, and a Store begins with the real values of Stoke's own.
func ReadAtStart(ctx context.Context, client corev1client.ConfigMapInterface) (context.Context, error) {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the ConfigMaps: %w", err)
	}
	// These hold if the ConfigMap is missing, where sharedmain would take pkg's defaults.
	ctx = sharedConfigMaps()[ObservabilityName].loadFirstGood(ctx, &corev1.ConfigMap{})
	for _, cm := range list.Items {
		if shared, ok := sharedConfigMaps()[cm.Name]; ok {
			ctx = shared.loadFirstGood(ctx, &cm, lastGood(&cm), &corev1.ConfigMap{})
		}
		ctx = context.WithValue(ctx, atStartKey(cm.Name), &cm)
	}
	return ctx, nil
}

func (s sharedConfigMap) loadFirstGood(ctx context.Context, candidates ...*corev1.ConfigMap) context.Context {
	for _, candidate := range candidates {
		loaded, err := s.load(ctx, candidate)
		if err == nil {
			return loaded
		}
		log.Printf("Ignoring the values of %s: %v", candidate.Name, err)
	}
	return ctx
}

// fromStart gives the observer what ReadAtStart found, in place of the watcher's first call. That call brings
// the default, and the watcher starts without waiting for the real ConfigMap.
func fromStart(ctx context.Context, name string, observe func(*corev1.ConfigMap)) func(*corev1.ConfigMap) {
	found, _ := ctx.Value(atStartKey(name)).(*corev1.ConfigMap)
	return func(cm *corev1.ConfigMap) {
		if found != nil {
			cm, found = found, nil
		}
		observe(cm)
	}
}
