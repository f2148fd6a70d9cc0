package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Settings is one of Stoke's own ConfigMaps, which is changed for a while and then restored.
type Settings struct {
	*corev1.ConfigMap
	cluster  *Cluster
	original *corev1.ConfigMap
}

// Settings reads a ConfigMap, and remembers it for Restore.
func (c *Cluster) Settings(ctx context.Context, name string) (*Settings, error) {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: SystemNamespace, Name: name}}
	if err := c.Refresh(ctx, configMap); err != nil {
		return nil, err
	}
	return &Settings{ConfigMap: configMap, cluster: c, original: configMap.DeepCopy()}, nil
}

// Set changes one key.
func (s *Settings) Set(ctx context.Context, key, value string) error {
	return s.cluster.Update(ctx, s.ConfigMap, func() { s.Data[key] = value })
}

// Restore puts back the keys and the labels. It works after ctx has ended, and waits for a webhook that is down.
func (s *Settings) Restore(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	return Await(ctx, s.Name+" to be restored", func() error {
		return s.cluster.Update(ctx, s.ConfigMap, func() { s.Data, s.Labels = s.original.Data, s.original.Labels })
	})
}
