// Package autoscaler turns gateways' demand into numbers of pods. It rises straight from the demand stream,
// with no work queue in between; all else happens in reconcile passes.
package autoscaler

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// Demand is the controller's end of the demand streams.
type Demand interface {
	Requests(service types.UID) int32
	Reporting() sets.Set[string]
	Answer(answer demand.Answer)
}

// Options are what an Autoscaler works with.
type Options struct {
	Demand    Demand
	Endpoints index.Endpoints
	Clock     clock.PassiveClock

	// Leads reports whether this replica leads a ServerlessService.
	Leads func(types.NamespacedName) bool

	// Enqueue must lead to a call of Reconcile.
	Enqueue func(types.NamespacedName)
}

// Autoscaler scales the services that this replica leads.
type Autoscaler struct {
	Options

	mu       sync.RWMutex
	services map[types.NamespacedName]*service
}

type service struct {
	uid types.UID

	mu      sync.Mutex
	limits  *v1.Limits
	podSet  PodSet
	history history

	// pausedAt is when gateways were told to leave the last pods alone, until those are removed or spared.
	pausedAt time.Time
}

// New returns an Autoscaler that knows of no service until Reconcile has seen it.
func New(options Options) *Autoscaler {
	return &Autoscaler{Options: options, services: map[types.NamespacedName]*service{}}
}

// Reconcile scales a service's pods, and keeps the PodSet for OnCount. It says how soon it must be
// called again, or 0.
func (s *Autoscaler) Reconcile(ctx context.Context, sks *v1.ServerlessService, podSet PodSet) (time.Duration, error) {
	svc := s.track(sks, podSet)
	svc.mu.Lock()
	svc.limits, svc.podSet = sks.Status.Limits, podSet
	d := s.decide(svc, sks.Spec.Mode == v1.ModeServe || s.isPartial())
	if !labels.BelongsToFunction(sks) {
		// Not even down to maxPods, whose default is one.
		if sks.Spec.Mode == v1.ModeServe {
			d.pods = max(d.pods, podSet.Size().Pods)
		}
		d = s.pauseBeforeZero(svc, d)
	}
	podSet.Resize(d.pods)
	if podSet.Size().Serving == 0 && s.Demand.Requests(svc.uid) > 0 {
		s.answer(svc)
	}
	svc.mu.Unlock()

	again, err := podSet.Flush(ctx)
	return pace.Sooner(again, d.validFor), err
}

// pauseBeforeZero protects pods that have no agent to hold them while they drain. Gateways are told to
// send them nothing more, and they go only if the reports that follow still show no request.
func (s *Autoscaler) pauseBeforeZero(svc *service, d decision) decision {
	pods := svc.podSet.Size().Pods
	if d.pods > 0 || pods == 0 {
		s.resume(svc)
		return d
	}
	if s.Clock.Since(svc.pausedAt) > demand.PauseTTL/2 {
		svc.pausedAt = s.Clock.Now()
		s.Demand.Answer(demand.Answer{UID: svc.uid, Pause: new(true)})
	}
	if wait := 2*demand.Interval - s.Clock.Since(svc.pausedAt); wait > 0 {
		return decision{pods: pods, validFor: wait}
	}
	svc.pausedAt = time.Time{}
	return d
}

func (s *Autoscaler) resume(svc *service) {
	if !svc.pausedAt.IsZero() {
		svc.pausedAt = time.Time{}
		s.Demand.Answer(demand.Answer{UID: svc.uid, Pause: new(false)})
	}
}

func (s *Autoscaler) track(sks *v1.ServerlessService, podSet PodSet) *service {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := index.KeyOf(sks)
	if svc := s.services[key]; svc == nil || svc.uid != sks.UID {
		s.services[key] = &service{uid: sks.UID, limits: sks.Status.Limits, podSet: podSet, history: newHistory(podSet.Size().Pods, s.Clock.Now())}
	}
	return s.services[key]
}

// isPartial reports whether some demand may be unknown. Silence does not mean idle, and with no ready
// gateway, traffic goes straight to the pods.
func (s *Autoscaler) isPartial() bool {
	gateways, reporting := index.Ready(s.Endpoints.Gateways()), s.Demand.Reporting()
	return len(gateways) == 0 || slices.ContainsFunc(gateways, func(gateway index.Endpoint) bool {
		return !reporting.Has(gateway.TargetRef.Name)
	})
}

func (s *Autoscaler) decide(svc *service, partial bool) (d decision) {
	size := svc.podSet.Size()
	f := figures{requests: s.Demand.Requests(svc.uid), pods: size.Pods, proving: size.Proving, partial: partial}
	d, svc.history = decide(svc.limits, svc.history, f, s.Clock.Now())
	return d
}

// OnCount is the cold path: it acts on a gateway's report at once.
func (s *Autoscaler) OnCount(count demand.Count) {
	if svc := s.led(count.Service); svc != nil && svc.uid == count.UID {
		s.rise(svc, count.Starved)
	}
	// The pass that it needs may be far back in a lane, after a change of leader or of its Environment.
	if count.Starved && s.Leads(count.Service) {
		s.Enqueue(count.Service)
	}
}

// OnClaim tells the gateways of a pod that has loaded, or falls back from one that failed to.
func (s *Autoscaler) OnClaim(key types.NamespacedName) {
	if svc := s.led(key); svc != nil {
		s.rise(svc, true)
		s.Enqueue(key)
	}
}

func (s *Autoscaler) rise(svc *service, answer bool) {
	svc.mu.Lock()
	defer svc.mu.Unlock()
	if d := s.decide(svc, false); s.Demand.Requests(svc.uid) > 0 {
		svc.podSet.Grow(d.pods)
		s.resume(svc)
	}
	if answer {
		s.answer(svc)
	}
}

func (s *Autoscaler) answer(svc *service) {
	if a := svc.podSet.Answer(); len(a.Pods) > 0 || a.Refusal != "" {
		a.UID = svc.uid
		s.Demand.Answer(a)
	}
}

func (s *Autoscaler) led(key types.NamespacedName) *service {
	if !s.Leads(key) {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.services[key]
}

// Forget drops what is known of a service.
func (s *Autoscaler) Forget(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.services, key)
}

// Keys returns the services that are known.
func (s *Autoscaler) Keys() []types.NamespacedName {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.services))
}
