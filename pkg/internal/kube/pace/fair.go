package pace

import "k8s.io/apimachinery/pkg/types"

// fairQueue is a workqueue.Queue in which namespaces take turns, so one tenant's large change delays no other's.
type fairQueue struct {
	turns []string
	names map[string][]string
	len   int
}

func (q *fairQueue) Push(key types.NamespacedName) {
	if len(q.names[key.Namespace]) == 0 {
		q.turns = append(q.turns, key.Namespace)
	}
	q.names[key.Namespace] = append(q.names[key.Namespace], key.Name)
	q.len++
}

func (q *fairQueue) Pop() types.NamespacedName {
	namespace := q.turns[0]
	names := q.names[namespace]
	if q.turns = q.turns[1:]; len(names) > 1 {
		q.turns, q.names[namespace] = append(q.turns, namespace), names[1:]
	} else {
		delete(q.names, namespace)
	}
	q.len--
	return types.NamespacedName{Namespace: namespace, Name: names[0]}
}

func (q *fairQueue) Len() int { return q.len }

func (*fairQueue) Touch(types.NamespacedName) {}
