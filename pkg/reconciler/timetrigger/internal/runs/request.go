package runs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

const eventType = "dev.stoke.timetrigger.run"

// Run is one call of a TimeTrigger whose spec is valid.
type Run struct {
	Trigger       *v1.TimeTrigger
	ScheduledTime time.Time
	Manual        bool

	// Timeout bounds each attempt.
	Timeout time.Duration

	// IsFission is set for a target that may expect Fission's headers.
	IsFission bool
}

// request returns the run as a binary-mode CloudEvent.
func (r Run) request() *delivery.Request {
	t := r.Trigger
	request := &delivery.Request{
		Target:  types.NamespacedName{Namespace: t.Namespace, Name: t.Spec.Target.Name},
		Method:  t.Spec.Method,
		Path:    t.Spec.Path,
		Body:    []byte(t.Spec.Body),
		Timeout: r.Timeout,
	}
	request.Header = http.Header{
		"Ce-Specversion": {"1.0"},
		"Ce-Type":        {eventType},
		"Ce-Source":      {fmt.Sprintf("/apis/%s/namespaces/%s/timetriggers/%s", v1.SchemeGroupVersion, t.Namespace, t.Name)},
		"Ce-Id":          {fmt.Sprintf("%s-%s", t.UID, v1.RunID(r.ScheduledTime, r.Manual))},
		"Ce-Time":        {r.ScheduledTime.UTC().Format(time.RFC3339)},
		"User-Agent":     {"stoke-timetrigger"},
	}
	switch {
	case t.Spec.ContentType != "":
		request.Header.Set("Content-Type", t.Spec.ContentType)
	case json.Valid(request.Body):
		request.Header.Set("Content-Type", "application/json")
	case t.Spec.Body != "":
		request.Header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	if r.IsFission {
		request.Header.Set("X-Fission-Timer-Name", t.Name)
	}
	return request
}
