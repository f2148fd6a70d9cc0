package podlog

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
)

// overlap is how long before its position a Reader resumes, so that scan has seen the lines that decide the next one's time.
const overlap = time.Second

// Reader reads one pod's log, over any number of requests and restarts of its container, and returns each line once.
type Reader struct {
	// Since leaves out older lines.
	Since time.Time

	// Position is the time of the last line that has been read, by this Reader or by another.
	Position time.Time

	pods       corev1client.PodInterface
	name       string
	canRestart bool
}

// NewReader returns a Reader at the start of the log.
func NewReader(pods corev1client.PodsGetter, pod *corev1.Pod) *Reader {
	return &Reader{pods: pods.Pods(pod.Namespace), name: pod.Name, canRestart: pod.Spec.RestartPolicy != corev1.RestartPolicyNever}
}

// Options say how much one Read takes.
type Options struct {
	// Follow waits for more lines, until the container ends.
	Follow bool

	// Tail, if positive, skips all but that many of the lines that are already there.
	Tail int64
}

// IsAbsent reports whether an error means that the pod is gone, or that its container has not started or has been removed.
func IsAbsent(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) }

// Read calls use for each line after Position. If use returns an error, the next Read begins with that line again.
func (r *Reader) Read(ctx context.Context, options Options, use func(Line) error) error {
	// The current container's log is opened before the previous one's is read. In the other order, a restart between the two
	// requests would hide the lines that explain it.
	current, err := r.open(ctx, options, false)
	if err != nil {
		return err
	}
	defer current.Close()

	next := r.resume(options, use)
	if r.canRestart {
		if err := r.readPrevious(ctx, options.Tail, next); err != nil {
			return err
		}
	}
	return scan(current, next)
}

func (r *Reader) readPrevious(ctx context.Context, tail int64, use func(Line) error) error {
	previous, err := r.open(ctx, Options{Tail: tail}, true)
	if err == nil {
		defer previous.Close()
		err = scan(previous, use)
	}
	if IsFromKubelet(err) || IsAbsent(err) {
		return nil
	}
	return err
}

// resume wraps use so that it gets only new lines. The kubelet serves only the newest file of a rotated log, and only two of
// a pod's containers. If the line at Position is no longer served, the lines just after it may have gone too.
func (r *Reader) resume(options Options, use func(Line) error) func(Line) error {
	isContinuous := r.Position.IsZero() || r.Position.Before(r.Since) || options.Tail > 0
	return func(line Line) error {
		if !line.Time.After(r.Position) || line.Time.Before(r.Since) {
			isContinuous = true
			return nil
		}
		if at := line.Time.Add(-time.Nanosecond); !isContinuous && at.After(r.Position) {
			if err := use(Notice(at, "Lines may be missing here: the node rotated or removed the log before they were read.")); err != nil {
				return err
			}
			r.Position = at
		}
		isContinuous = true
		if err := use(line); err != nil {
			return err
		}
		r.Position = line.Time
		return nil
	}
}

// Latest returns the time of the last thing that the current container wrote. It costs the kubelet far less than a Read,
// for which it parses the log from its start.
func (r *Reader) Latest(ctx context.Context) (latest time.Time, _ error) {
	log, err := r.open(ctx, Options{Tail: 1}, false)
	if err != nil {
		return latest, err
	}
	defer log.Close()
	err = scan(log, func(line Line) error { latest = line.Time; return nil })
	return latest, err
}

func (r *Reader) open(ctx context.Context, options Options, isPrevious bool) (io.ReadCloser, error) {
	request := &corev1.PodLogOptions{Container: stoke.FunctionContainerName, Timestamps: true, Follow: options.Follow, Previous: isPrevious}
	if from := Later(r.Since, r.Position); !from.IsZero() {
		request.SinceTime = &metav1.Time{Time: from.Add(-overlap)}
	}
	if options.Tail > 0 {
		request.TailLines = &options.Tail
	}
	return r.pods.GetLogs(r.name, request).Stream(ctx)
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
