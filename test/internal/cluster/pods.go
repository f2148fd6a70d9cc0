package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
)

// Consumers selects the pods that run EventTriggers.
const Consumers = stoke.GroupName + "/role=consumer"

// OfFunction selects a Function's pods.
func OfFunction(name string) string { return stoke.FunctionLabelKey + "=" + name }

// InPool selects an Environment's unclaimed pods.
func InPool(name string) string { return stoke.EnvironmentLabelKey + "=" + name }

// OfApp selects the pods of a workload from the package build.
func OfApp(name string) string { return "app=" + name }

// OfComponent selects the pods of one of Stoke's own Deployments.
func OfComponent(name string) string { return "app.kubernetes.io/component=" + name }

// Pods lists pods, those that are terminating included.
func (c *Cluster) Pods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := c.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// AwaitPods waits until the selector matches count ready pods and no other, and returns them.
func (c *Cluster) AwaitPods(ctx context.Context, namespace, selector string, count int) (pods []corev1.Pod, _ error) {
	err := Await(ctx, fmt.Sprintf("exactly %d ready pods with %q", count, selector), func() (err error) {
		if pods, err = c.Pods(ctx, namespace, selector); err != nil {
			return err
		}
		if ready := Ready(pods); len(pods) != count || len(ready) != count {
			return fmt.Errorf("the pods %v, of which %v are ready", Names(pods), Names(ready))
		}
		return nil
	})
	return pods, err
}

// Ready returns the pods that are ready and not terminating.
func Ready(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
}

// Names returns the pods' names, sorted.
func Names(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	slices.Sort(names)
	return names
}
