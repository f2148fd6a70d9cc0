package environment

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
)

// unseenTimeout is how long to wait for the cache to show a write before asking the API server whether the pod still exists.
// A pod can be deleted before the cache ever shows it.
const unseenTimeout = 5 * time.Second

// unseenWrites remembers writes to pods until the cache shows them. Pods have random names, so a pass
// that counted them from a cache that is behind would create the same ones again.
type unseenWrites struct {
	client kubernetes.Interface
	pods   corev1listers.PodLister
	clock  clock.PassiveClock

	mu     sync.Mutex
	writes map[types.NamespacedName][]write
}

type write struct {
	environment types.UID
	pod         string
	deadline    time.Time

	// isSeen reports whether the cache shows the write. Its argument is the cached pod, or nil if the cache has none.
	isSeen func(*corev1.Pod) bool
}

func newUnseenWrites(client kubernetes.Interface, pods cache.Indexer, clock clock.PassiveClock) *unseenWrites {
	return &unseenWrites{client: client, pods: corev1listers.NewPodLister(pods), clock: clock, writes: map[types.NamespacedName][]write{}}
}

func (u *unseenWrites) created(env *v1.Environment, pod *corev1.Pod) {
	u.await(env, pod.Name, func(cached *corev1.Pod) bool { return cached != nil })
}

func (u *unseenWrites) deleted(env *v1.Environment, pod *corev1.Pod) {
	u.await(env, pod.Name, func(cached *corev1.Pod) bool { return cached == nil || cached.ResourceVersion != pod.ResourceVersion })
}

func (u *unseenWrites) await(env *v1.Environment, pod string, isSeen func(*corev1.Pod) bool) {
	u.add(index.KeyOf(env), write{environment: env.UID, pod: pod, deadline: u.clock.Now().Add(unseenTimeout), isSeen: isSeen})
}

// wait returns how long to wait before looking at the cache again, or 0 if the cache shows every write. A write is never
// dropped just because time has passed: after an outage of the API server, the cache may take a minute to catch up.
func (u *unseenWrites) wait(ctx context.Context, env *v1.Environment) time.Duration {
	key, now := index.KeyOf(env), u.clock.Now()
	writes := slices.DeleteFunc(u.take(key), func(w write) bool {
		cached, _ := u.pods.Pods(env.Namespace).Get(w.pod) // Its only error is that there is none.
		return w.environment != env.UID || w.isSeen(cached)
	})
	for i, w := range writes {
		if !now.Before(w.deadline) {
			if u.isGone(ctx, env.Namespace, w.pod) {
				continue
			}
			writes[i].deadline = now.Add(unseenTimeout)
		}
		u.add(key, writes[i:]...)
		return writes[i].deadline.Sub(now)
	}
	return 0
}

// isGone asks the API server whether a pod is gone. A pod that has lost its role label counts as gone, because the cache
// holds only pods with that label.
func (u *unseenWrites) isGone(ctx context.Context, namespace, name string) bool {
	pod, err := u.client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && labels.Role(pod) == ""
}

func (u *unseenWrites) add(key types.NamespacedName, writes ...write) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes[key] = append(u.writes[key], writes...)
}

// take removes an Environment's writes, and returns them.
func (u *unseenWrites) take(key types.NamespacedName) []write {
	u.mu.Lock()
	defer u.mu.Unlock()
	writes := u.writes[key]
	delete(u.writes, key)
	return writes
}
