package podlogs

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"stoke.dev/stoke/pkg/cli/internal/kube"
)

const retryInterval = 500 * time.Millisecond

// Follow prints lines as the function's current and future pods write them, until ctx ends.
func (p *Printer) Follow(parent context.Context) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	// List the pods directly first, because an informer would silently retry if the user may not list them.
	pods, err := p.Client.Kube.CoreV1().Pods(p.Client.Namespace).List(ctx, kube.OfFunction(p.Function))
	if err != nil {
		return err
	}
	earlier := sets.New[string]()
	for _, pod := range pods.Items {
		earlier.Insert(pod.Name)
	}
	if len(earlier) == 0 {
		p.Progress.Printf("%s has no pods now; waiting for one", p.Function)
	}

	// A pod from the pool is added when it gets the function's label, a moment after its first call.
	informer := informers.NewFilteredPodInformer(p.Client.Kube, p.Client.Namespace, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = kube.OfFunction(p.Function).LabelSelector })
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		pod, options := obj.(*corev1.Pod), &corev1.PodLogOptions{}
		if earlier.Has(pod.Name) {
			options = p.backlog()
		}
		go func() {
			if err := p.followPod(ctx, informer.GetStore(), pod, options); err != nil {
				fail(err)
			}
		}()
	}})
	if err != nil {
		return err
	}
	err = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && isFatal(refusal) {
			fail(refusal)
		}
	})
	if err != nil {
		return err
	}
	if informer.RunWithContext(ctx); parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

func isFatal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

// followPod prints a pod's log. It waits for the container to start, resumes after a restart or a broken connection, and
// never repeats a line.
func (p *Printer) followPod(ctx context.Context, pods cache.Store, pod *corev1.Pod, options *corev1.PodLogOptions) error {
	var printed time.Time
	for told, isLast := false, false; ; {
		options.Follow = true
		switch l, err := p.open(ctx, pod.Name, options); {
		case isFatal(err):
			return err
		case err == nil:
			if printed, err = p.printAfter(l, printed); err != nil {
				return err
			}
		case !hasNoLog(err) && ctx.Err() == nil && !told:
			told = true
			p.Progress.Printf("The log of %s cannot be read, and is being tried again: %v", pod.Name, err)
		}
		if isLast {
			return nil
		}
		if !printed.IsZero() {
			options = &corev1.PodLogOptions{SinceTime: &metav1.Time{Time: printed}}
		}

		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryInterval):
		}
		now, exists, _ := pods.Get(pod) // Get fails only if it cannot compute the pod's key.
		if !exists || now.(*corev1.Pod).UID != pod.UID {
			return nil
		}
		// If the pod has ended, read its log once more: a container that started and died meanwhile wrote the lines that
		// matter most.
		phase := now.(*corev1.Pod).Status.Phase
		isLast = phase == corev1.PodSucceeded || phase == corev1.PodFailed
	}
}

// printAfter prints the lines that are newer than printed. A log can be resumed only at a whole second, so a new stream may
// repeat lines of the previous stream.
func (p *Printer) printAfter(l *log, printed time.Time) (last time.Time, _ error) {
	defer l.Close()
	for last = printed; l.next(); {
		if !l.time.After(printed) {
			continue
		}
		if err := p.print(l); err != nil {
			return last, err
		}
		if l.time.After(last) {
			last = l.time
		}
	}
	return last, nil
}
