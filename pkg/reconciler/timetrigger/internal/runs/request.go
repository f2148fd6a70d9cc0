package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

const eventType = "dev.stoke.timetrigger.run"

// Target is what a run must know of the service that it calls.
type Target struct {
	Limits *v1.Limits

	// IsFission is set for a Function that may expect Fission's headers.
	IsFission bool
}

// Run is one run of a valid trigger.
type Run struct {
	Trigger       *v1.TimeTrigger
	Target        Target
	ScheduledTime time.Time
}

// request returns the run as a binary-mode CloudEvent, with the Host by which the activator knows its target.
func (r Run) request(ctx context.Context) (*http.Request, error) {
	t := r.Trigger
	url := fmt.Sprintf("http://%s.%s%s", t.Spec.Target.Name, t.Namespace, t.Spec.Path)
	request, err := http.NewRequestWithContext(ctx, t.Spec.Method, url, strings.NewReader(t.Spec.Body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Ce-Specversion": {"1.0"},
		"Ce-Type":        {eventType},
		"Ce-Source":      {fmt.Sprintf("/apis/%s/namespaces/%s/timetriggers/%s", v1.SchemeGroupVersion, t.Namespace, t.Name)},
		"Ce-Id":          {fmt.Sprintf("%s-%d", t.UID, r.ScheduledTime.Unix())},
		"Ce-Time":        {r.ScheduledTime.UTC().Format(time.RFC3339)},
		"User-Agent":     {"stoke-timetrigger"},
	}
	switch {
	case t.Spec.ContentType != "":
		request.Header.Set("Content-Type", t.Spec.ContentType)
	case json.Valid([]byte(t.Spec.Body)):
		request.Header.Set("Content-Type", "application/json")
	case t.Spec.Body != "":
		request.Header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	if r.Target.IsFission {
		request.Header.Set("X-Fission-Timer-Name", t.Name)
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	return request, nil
}
