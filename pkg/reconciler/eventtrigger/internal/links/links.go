// Package links keeps a connection to each consumer's pod. Every replica of the controller does, so a new leader already knows which
// pod runs which trigger. No method waits for a pod, so one that hangs delays no other namespace.
package links

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

const (
	// A tenant can run pods that pass for consumers, so what they say is bounded. The limits of pods and triggers are for a namespace.
	maxPods          = 200
	reportsPerSecond = 200
	maxMessageBytes  = 16 << 20
	maxTriggers      = 10_000
	maxTextBytes     = 1024

	// patience is how long a pod may fail to answer before that is worth telling.
	patience = 15 * time.Second
)

var redial = wait.Backoff{Duration: 25 * time.Millisecond, Factor: 1.3, Steps: math.MaxInt, Cap: 2 * time.Second}

// Options are what Links work with.
type Options struct {
	// Dial returns a connection to a consumer that has proved who it is.
	Dial func(context.Context, *corev1.Pod) (net.Conn, error)

	// OnReport is told the trigger of each report that has changed or gone, and OnLink the pod of each link that has come up or failed.
	OnReport func(types.NamespacedName)
	OnLink   func(*corev1.Pod)
}

// Links are the connections of one process.
type Links struct {
	Options
	ctx context.Context // The connections last until it ends.

	mu          sync.Mutex
	byNamespace map[string]map[types.UID]*link
}

type link struct {
	pod  *corev1.Pod
	stop context.CancelFunc

	// reports is nil while there is no connection. failure is set once that has lasted.
	reports map[string]subscription.Report
	failure error

	// unsent has the latest command for each trigger.
	unsent  map[string]subscription.Command
	changed chan struct{}
}

// New returns Links with no connection.
func New(ctx context.Context, options Options) *Links {
	return &Links{Options: options, ctx: ctx, byNamespace: map[string]map[types.UID]*link{}}
}

// Add connects to a pod, and again whenever the connection ends. It does nothing if the pod has no address yet.
func (ls *Links) Add(pod *corev1.Pod) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	old := ls.byNamespace[pod.Namespace][pod.UID]
	if pod.Status.PodIP == "" || old == nil && len(ls.byNamespace[pod.Namespace]) >= maxPods || old != nil && old.pod.Status.PodIP == pod.Status.PodIP {
		return
	} else if old != nil {
		old.stop()
	}
	if ls.byNamespace[pod.Namespace] == nil {
		ls.byNamespace[pod.Namespace] = map[types.UID]*link{}
	}
	ctx, stop := context.WithCancel(ls.ctx)
	l := &link{pod: pod, stop: stop, unsent: map[string]subscription.Command{}, changed: make(chan struct{}, 1)}
	ls.byNamespace[pod.Namespace][pod.UID] = l
	go ls.maintain(ctx, l)
}

// Remove ends the connection to a pod that has gone.
func (ls *Links) Remove(pod *corev1.Pod) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byNamespace[pod.Namespace][pod.UID]; l != nil {
		l.stop()
		if delete(ls.byNamespace[pod.Namespace], pod.UID); len(ls.byNamespace[pod.Namespace]) == 0 {
			delete(ls.byNamespace, pod.Namespace)
		}
	}
}

// State reports whether a pod is connected. If it has not been for a while, the error says why.
func (ls *Links) State(pod *corev1.Pod) (isConnected bool, _ error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byNamespace[pod.Namespace][pod.UID]; l != nil {
		return l.reports != nil, l.failure
	}
	return false, nil
}

// Holders returns the report of each connected pod that runs a trigger, or is still stopping it.
func (ls *Links) Holders(trigger types.NamespacedName) map[types.UID]subscription.Report {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	holders := map[types.UID]subscription.Report{}
	for uid, l := range ls.byNamespace[trigger.Namespace] {
		if report, ok := l.reports[trigger.Name]; ok {
			holders[uid] = report
		}
	}
	return holders
}

// Triggers returns every trigger that a pod has reported.
func (ls *Links) Triggers() (triggers []types.NamespacedName) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for namespace, all := range ls.byNamespace {
		for _, l := range all {
			for name := range l.reports {
				triggers = append(triggers, types.NamespacedName{Namespace: namespace, Name: name})
			}
		}
	}
	return triggers
}

// Send has a pod run a subscription, or stop the trigger if that is nil. A command is dropped with its connection, and the next
// connection has OnLink called.
func (ls *Links) Send(pod types.UID, trigger types.NamespacedName, sub *subscription.Subscription) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byNamespace[trigger.Namespace][pod]; l != nil && l.reports != nil {
		l.unsent[trigger.Name] = subscription.Command{Name: trigger.Name, Subscription: sub}
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
}

func (ls *Links) maintain(ctx context.Context, l *link) {
	for backoff, downSince := redial, time.Now(); ctx.Err() == nil; {
		conn, err := ls.Dial(ctx, l.pod)
		if err == nil {
			err = ls.converse(ctx, l, conn)
		}
		ls.mu.Lock()
		lost := l.reports
		isNewFailure := lost == nil && l.failure == nil && time.Since(downSince) > patience
		if l.reports = nil; isNewFailure {
			l.failure = err
		}
		clear(l.unsent)
		ls.mu.Unlock()
		if lost != nil {
			backoff, downSince = redial, time.Now()
			ls.announce(l, maps.Keys(lost))
		}
		if lost != nil || isNewFailure {
			ls.OnLink(l.pod)
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff.Step()):
		}
	}
}

func (ls *Links) announce(l *link, names iter.Seq[string]) {
	for name := range names {
		ls.OnReport(types.NamespacedName{Namespace: l.pod.Namespace, Name: name})
	}
}

func (ls *Links) converse(ctx context.Context, l *link, conn net.Conn) error {
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	group.Go(func() error { return ls.receive(l, conn) })
	group.Go(func() error { return ls.transmit(ctx, l, conn) })
	return group.Wait()
}

func (ls *Links) transmit(ctx context.Context, l *link, conn net.Conn) error {
	for encoder := json.NewEncoder(conn); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.changed:
		}
		ls.mu.Lock()
		commands := slices.Collect(maps.Values(l.unsent))
		clear(l.unsent)
		ls.mu.Unlock()
		for _, command := range commands {
			if err := encoder.Encode(command); err != nil {
				return err
			}
		}
	}
}

func (ls *Links) receive(l *link, conn net.Conn) error {
	limited := &io.LimitedReader{R: conn}
	messages, reports := rate.NewLimiter(5, 20), rate.NewLimiter(reportsPerSecond, maxTriggers)
	for decoder := json.NewDecoder(limited); ; {
		var changes subscription.Reports
		limited.N = maxMessageBytes
		_ = conn.SetReadDeadline(time.Now().Add(3 * subscription.Heartbeat)) // On a closed connection, the read fails.
		if err := decoder.Decode(&changes); err != nil {
			return err
		}
		isFirst := ls.apply(l, changes)
		if ls.announce(l, maps.Keys(changes)); isFirst {
			ls.OnLink(l.pod)
		}
		// Reports pile up in the consumer meanwhile, so that even one which is flapping causes few writes of statuses.
		time.Sleep(max(messages.Reserve().Delay(), reports.ReserveN(time.Now(), min(len(changes), maxTriggers)).Delay()))
	}
}

// apply removes from changes what it does not accept.
func (ls *Links) apply(l *link, changes subscription.Reports) (isFirst bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if isFirst = l.reports == nil; isFirst {
		l.reports, l.failure = map[string]subscription.Report{}, nil
	}
	room := maxTriggers
	for _, each := range ls.byNamespace[l.pod.Namespace] {
		if each != l {
			room -= len(each.reports)
		}
	}
	for name, report := range changes {
		switch _, isKnown := l.reports[name]; {
		case !isKnown && (report == nil || len(l.reports) >= room || validation.IsDNS1123Label(name) != nil):
			delete(changes, name)
		case report == nil:
			delete(l.reports, name)
		default:
			for _, text := range []*string{&report.Version, &report.Reason, &report.Message, &report.DeadLetterCause} {
				*text = strings.ToValidUTF8(strings.Clone((*text)[:min(len(*text), maxTextBytes)]), "")
			}
			l.reports[name] = *report
		}
	}
	return isFirst
}
