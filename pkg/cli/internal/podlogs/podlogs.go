// Package podlogs prints what a function's pods write.
package podlogs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/terminal"
)

// Printer prints the logs of one function.
type Printer struct {
	Client   *kube.Client
	Function string
	Out      io.Writer
	Progress *terminal.Progress

	// Tail and Since limit how much of each pod's existing log is printed. A negative Tail or a zero Since means no limit.
	Tail  int64
	Since time.Duration

	Prefix, Timestamps bool

	mu sync.Mutex
}

// log is one pod's log stream, with the line that was read last.
type log struct {
	pod    string
	reader *bufio.Reader
	io.Closer

	time time.Time
	text string
	err  error
}

// next reads a line. It returns false at the end of the stream, and sets l.err if the stream broke.
func (l *log) next() bool {
	line, err := l.reader.ReadString('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		l.err = err
		return false
	}
	l.text = strings.TrimRight(line, "\r\n")
	// Messages from the kubelet itself have no timestamp.
	stamp, text, _ := strings.Cut(l.text, " ")
	if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
		l.time, l.text = at, text
	}
	return line != ""
}

func (p *Printer) backlog() *corev1.PodLogOptions {
	options := &corev1.PodLogOptions{}
	if p.Tail >= 0 {
		options.TailLines = &p.Tail
	}
	if p.Since > 0 {
		options.SinceSeconds = new(int64((p.Since + time.Second - 1) / time.Second))
	}
	return options
}

func (p *Printer) open(ctx context.Context, pod string, options *corev1.PodLogOptions) (*log, error) {
	options.Container, options.Timestamps = stoke.FunctionContainerName, true
	stream, err := p.Client.Kube.CoreV1().Pods(p.Client.Namespace).GetLogs(pod, options).Stream(ctx)
	if err != nil {
		return nil, err
	}
	return &log{pod: pod, reader: bufio.NewReader(stream), Closer: stream}, nil
}

// hasNoLog reports whether err means that the pod is gone, or that its container has not started yet.
func hasNoLog(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) }

func (p *Printer) print(l *log) error {
	line := terminal.Text(l.text) + "\n"
	if p.Timestamps {
		line = l.time.Format("2006-01-02T15:04:05.000Z07:00 ") + line
	}
	if p.Prefix {
		line = "[" + l.pod + "] " + line
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := io.WriteString(p.Out, line)
	return err
}

// Print merges what the pods have written so far, in the order of time.
func (p *Printer) Print(ctx context.Context) error {
	pods, err := p.Client.Kube.CoreV1().Pods(p.Client.Namespace).List(ctx, kube.OfFunction(p.Function))
	if err != nil {
		return err
	}
	if len(pods.Items) == 0 {
		p.Progress.Printf("%s has no pods now, and logs go with their pods; %s waits for the next", p.Function, p.Client.Scope.Command("stoke logs -f", p.Function))
	}
	var logs []*log
	var failures []error
	for _, pod := range pods.Items {
		switch l, err := p.open(ctx, pod.Name, p.backlog()); {
		case hasNoLog(err):
		case apierrors.IsForbidden(err):
			return err
		case err != nil:
			// One node that is down must not hide the other pods' logs.
			failures = append(failures, err)
		default:
			defer l.Close()
			if l.next() {
				logs = append(logs, l)
			}
			failures = append(failures, l.err)
		}
	}
	for len(logs) > 0 {
		first := slices.MinFunc(logs, func(a, b *log) int { return a.time.Compare(b.time) })
		if err := p.print(first); err != nil {
			return err
		}
		if !first.next() {
			logs, failures = slices.DeleteFunc(logs, func(l *log) bool { return l == first }), append(failures, first.err)
		}
	}
	return errors.Join(failures...)
}
