package pace

import "k8s.io/apimachinery/pkg/types"

// fairQueue is a workqueue.Queue that serves namespaces round-robin, so that one tenant's large change
// does not delay other tenants.
type fairQueue struct {
	namespaces []string
	names      map[string][]string
	len        int
}

func (q *fairQueue) Push(key types.NamespacedName) {
	if len(q.names[key.Namespace]) == 0 {
		q.namespaces = append(q.namespaces, key.Namespace)
	}
	q.names[key.Namespace] = append(q.names[key.Namespace], key.Name)
	q.len++
}

func (q *fairQueue) Pop() types.NamespacedName {
	namespace := q.namespaces[0]
	names := q.names[namespace]
	if q.namespaces = q.namespaces[1:]; len(names) > 1 {
		q.namespaces, q.names[namespace] = append(q.namespaces, namespace), names[1:]
	} else {
		delete(q.names, namespace)
	}
	q.len--
	return types.NamespacedName{Namespace: namespace, Name: names[0]}
}

func (q *fairQueue) Len() int { return q.len }

func (*fairQueue) Touch(types.NamespacedName) {}
