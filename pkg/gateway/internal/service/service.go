// Package service holds what a gateway knows of each ServerlessService: its pods, the requests that wait for one, and the
// count of requests that it reports to the controllers.
package service

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/access"
	"stoke.dev/stoke/pkg/gateway/internal/upstream"
)

// Service shares a ServerlessService's pods among its requests.
type Service struct {
	Key        types.NamespacedName
	UID        types.UID
	IsFunction bool
	Usage      Usage

	podOptions upstream.PodOptions
	tally      *Tally
	object     atomic.Pointer[v1.ServerlessService]
	callee     atomic.Pointer[access.Callee]

	mu       sync.Mutex
	protocol v1.Protocol
	pods     []*Pod
	count    counter
	deleted  bool

	// terminating holds the pods that the EndpointSlices list as terminating, so that a late announcement cannot add one
	// again.
	terminating sets.Set[types.UID]

	// draining are the pods that have been removed, but still have requests.
	draining map[types.UID]*Pod

	// pause is the timer that ends a pause requested by the controller, in case the controller never ends it.
	pause *time.Timer

	// turn rotates among pods that are equally loaded.
	turn int

	// queue holds a chan grant for each request that waits, in order of arrival.
	queue list.List
}

// Pod is one of a Service's pods. The Service's lock guards its fields.
type Pod struct {
	*upstream.Pod
	uid      types.UID
	address  string
	addedAt  time.Time
	inFlight int32

	// listed is true if an EndpointSlice lists the pod as ready. Otherwise only the controller has announced it.
	listed bool

	// suspended is true just after a connection to the pod has failed. paused is true when the controller is about to
	// remove the pod.
	suspended, paused bool

	removed bool
}

func (p *Pod) isUsable() bool { return !p.suspended && !p.paused }

// Object returns the cached ServerlessService, which must not be changed.
func (s *Service) Object() *v1.ServerlessService { return s.object.Load() }

// Limits returns the service's limits that are in force.
func (s *Service) Limits() *v1.Limits { return s.Object().Status.Limits }

// Callee returns what NetworkPolicies need to know of the service's pods.
func (s *Service) Callee() *access.Callee { return s.callee.Load() }
