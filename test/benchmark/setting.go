package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/test/internal/cluster"
)

// setting is a key of one of Stoke's ConfigMaps, which a benchmark changes and then restores.
type setting struct {
	*cluster.Cluster
	configMap     *corev1.ConfigMap
	key, original string
	wasSet        bool
}

func (b *bench) setting(ctx context.Context, configMap, key string) (*setting, error) {
	s := &setting{Cluster: b.Cluster, key: key, configMap: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.SystemNamespace, Name: configMap}}}
	err := b.Refresh(ctx, s.configMap)
	s.original, s.wasSet = s.configMap.Data[key]
	return s, err
}

func (s *setting) set(ctx context.Context, value string) error {
	return s.Update(ctx, s.configMap, func() { s.configMap.Data[s.key] = value })
}

// restore works after ctx has ended.
func (s *setting) restore(ctx context.Context) error {
	return s.Update(context.WithoutCancel(ctx), s.configMap, func() {
		if s.configMap.Data[s.key] = s.original; !s.wasSet {
			delete(s.configMap.Data, s.key)
		}
	})
}
