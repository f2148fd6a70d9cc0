package function

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// cutWork remembers the pods that were killed while they still had background tasks, until a pass has recorded an event
// for each. Such a pod reports this only in its final status, and is gone from the informer's cache before the pass
// begins.
type cutWork struct {
	mu       sync.Mutex
	messages map[types.NamespacedName][]string
}

// handler returns the pod informer's handler, which notes each such pod as it is deleted and enqueues its Function.
func (c *cutWork) handler(leads func(types.NamespacedName) bool, enqueue func(types.NamespacedName)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{DeleteFunc: index.Handler(func(pod *corev1.Pod) {
		key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[stoke.FunctionLabelKey]}
		if failure := podstatus.Reported(pod, v1.ReasonWorkCut); failure != nil && leads(key) {
			c.add(key, "Pod "+pod.Name+": "+failure.Message)
			enqueue(key)
		}
	}).OnDelete}
}

func (c *cutWork) add(key types.NamespacedName, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.messages == nil {
		c.messages = map[types.NamespacedName][]string{}
	}
	c.messages[key] = append(c.messages[key], message)
}

func (c *cutWork) take(key types.NamespacedName) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.messages, key)
	return c.messages[key]
}

func (c *cutWork) report(ctx context.Context, fn *v1.Function) {
	for _, message := range c.take(index.KeyOf(fn)) {
		controller.GetEventRecorder(ctx).Event(fn, corev1.EventTypeWarning, v1.ReasonWorkCut, message)
	}
}
