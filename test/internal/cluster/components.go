package cluster

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Components are Stoke's own Deployments. Each has one container, of the same name.
var Components = []string{"controller", "gateway", "webhook"}

// Replicas is how many pods each of them is installed with.
const Replicas = 2

// Lease returns that of the controllers' only bucket.
func (c *Cluster) Lease(ctx context.Context) (*coordinationv1.Lease, error) {
	return c.Kube.CoordinationV1().Leases(SystemNamespace).Get(ctx, "controller.00-of-01", metav1.GetOptions{})
}

// Leader returns the controller that holds the Lease.
func (c *Cluster) Leader(ctx context.Context) (*corev1.Pod, error) {
	lease, err := c.Lease(ctx)
	if err != nil {
		return nil, err
	}
	holder, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	pod, err := c.Kube.CoreV1().Pods(SystemNamespace).Get(ctx, holder, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("the lease is held by %q: %w", holder, err)
	}
	return pod, nil
}

// ScaleComponent resizes one of Stoke's own Deployments, and waits until it has those pods and no other.
func (c *Cluster) ScaleComponent(ctx context.Context, name string, replicas int32) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: SystemNamespace, Name: name}}
	if err := c.Update(ctx, deployment, func() { deployment.Spec.Replicas = &replicas }); err != nil {
		return err
	}
	_, err := c.AwaitPods(ctx, SystemNamespace, OfComponent(name), int(replicas))
	return err
}
