// Package podlogs reads what a function has printed. It joins the lines in the store with the newer ones that only its
// pods have.
package podlogs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
)

const (
	concurrentPods = 16

	// tailMargin is added to the tail that a kubelet is asked for. It counts a long line as one for each 16 KiB, and the first
	// lines that it sends may not get the times that the store has for them.
	tailMargin = 1000
)

var errPastUntil = errors.New("the line is after the end of the query")

// Query selects lines of one function.
type Query = logapi.Query

// Line is a line, and the pod that wrote it. Its text must pass through terminal.Text before it is shown.
type Line struct {
	*logapi.Source
	podlog.Line
}

// Log is what could be read.
type Log struct {
	// Lines are in the order of time.
	Lines []Line

	// StoreErr says why lines of the pods that have gone are missing. PodsErr says why the newest lines of others are.
	StoreErr, PodsErr error

	// Pods is how many of the query's pods exist.
	Pods int

	// positions has the time of each pod's last line, by UID, even if the tail has left that line out.
	positions map[string]time.Time

	// since is the query's, or later if the tail is known to begin later.
	since time.Time
}

// Read returns the lines that a query selects, each once. If only the store or only some pods cannot be read, it returns
// the rest, and the Log says what is missing.
func Read(ctx context.Context, client *kube.Client, query Query) (*Log, error) {
	// The pods are listed first. One that goes in the meantime is then either read, or known to need the store again.
	pods, listErr := listPods(ctx, client, query)
	log := read(ctx, client, query, pods)
	log.PodsErr = cmp.Or(listErr, log.PodsErr)
	return log, cmp.Or(ctx.Err(), log.failure())
}

func listPods(ctx context.Context, client *kube.Client, query Query) (pods []*corev1.Pod, _ error) {
	list, err := client.Kube.CoreV1().Pods(client.Namespace).List(ctx, kube.OfFunction(query.Function))
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		if pod := &list.Items[i]; query.Selects(logapi.SourceOf(pod)) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// failure returns an error if the user may read no logs, or if neither source could be read.
func (l *Log) failure() error {
	switch {
	case len(l.Lines) > 0 || l.StoreErr == nil:
		return nil
	case l.PodsErr != nil:
		return l.PodsErr
	case l.Pods == 0 && apierrors.IsForbidden(l.StoreErr):
		return l.StoreErr
	default:
		return nil
	}
}

// joiner gathers the lines of one Read.
type joiner struct {
	client *kube.Client
	store  *store
	query  Query

	mu  sync.Mutex
	log Log
}

func read(ctx context.Context, client *kube.Client, query Query, pods []*corev1.Pod) *Log {
	j := &joiner{client: client, store: &store{client: client}, query: query, log: Log{Pods: len(pods), positions: map[string]time.Time{}, since: query.Since}}
	if j.log.StoreErr = j.store.read(ctx, query, j.add); j.log.StoreErr == nil && j.sortAndCut() {
		j.log.since = j.log.Lines[0].Time
	}
	var group errgroup.Group
	group.SetLimit(concurrentPods)
	failures := make([]error, len(pods))
	for i, pod := range pods {
		// One node that is down must not hide the other pods' logs.
		group.Go(func() error { failures[i] = j.readPod(ctx, pod); return nil })
	}
	_ = group.Wait() // No goroutine returns an error.
	j.sortAndCut()
	j.log.PodsErr = summarize(failures)
	return &j.log
}

func (j *joiner) readPod(ctx context.Context, pod *corev1.Pod) error {
	j.mu.Lock()
	reader := j.log.readerOf(j.client, pod)
	j.mu.Unlock()
	var options podlog.Options
	if j.query.Tail > 0 && j.query.Until.IsZero() && reader.Position.IsZero() {
		options.Tail = int64(min(j.query.Tail, 1<<30)) + tailMargin
	}
	source := new(logapi.SourceOf(pod))
	err := reader.Read(ctx, options, func(line podlog.Line) error {
		if !j.query.Overlaps(line.Time, line.Time) {
			return errPastUntil
		}
		j.add(Line{source, line})
		return nil
	})
	switch {
	case err == nil || errors.Is(err, errPastUntil) || apierrors.IsBadRequest(err) && pod.Status.Phase == corev1.PodPending:
		return nil
	case !podlog.IsFromKubelet(err) && !podlog.IsAbsent(err):
		return fmt.Errorf("the log of %s cannot be read: %w", pod.Name, err)
	case j.log.StoreErr == nil:
		// The pod has just gone, and its last lines may have reached the store after that was read.
		return j.store.read(ctx, restOf(j.query, pod, reader), j.add)
	default:
		return nil
	}
}

// readerOf returns a reader of the lines that follow those which the Log has seen.
func (l *Log) readerOf(client *kube.Client, pod *corev1.Pod) *podlog.Reader {
	reader := podlog.NewReader(client.Kube.CoreV1(), pod)
	reader.Since, reader.Position = l.since, l.positions[string(pod.UID)]
	return reader
}

// restOf returns the query for the lines that a pod's reader has not reached.
func restOf(query Query, pod *corev1.Pod, reader *podlog.Reader) Query {
	query.Pod, query.Since = pod.Name, reader.Since
	if !reader.Position.IsZero() {
		query.Since = podlog.Later(query.Since, reader.Position.Add(time.Nanosecond))
	}
	return query
}

func (j *joiner) add(line Line) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.log.Lines, j.log.positions[line.PodUID] = append(j.log.Lines, line), line.Time
	if j.query.Tail > 0 && len(j.log.Lines)/2 > max(j.query.Tail, tailMargin) {
		j.sortAndCut()
	}
}

// sortAndCut reports whether there are enough lines for the tail.
func (j *joiner) sortAndCut() (isFull bool) {
	slices.SortFunc(j.log.Lines, func(a, b Line) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Pod, b.Pod)) })
	if isFull = j.query.Tail > 0 && len(j.log.Lines) >= j.query.Tail; isFull {
		j.log.Lines = slices.Delete(j.log.Lines, 0, len(j.log.Lines)-j.query.Tail)
	}
	return isFull
}

// summarize returns the first failure, since the pods of a lost node, or of a user with no right to them, all fail alike.
func summarize(failures []error) error {
	switch failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	default:
		return fmt.Errorf("%d pods failed, and first %w", len(failures), failures[0])
	}
}
