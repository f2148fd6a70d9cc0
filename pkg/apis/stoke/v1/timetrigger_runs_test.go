package v1

import (
	"context"
	"testing"
	"time"

	"knative.dev/pkg/apis"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func triggerRequesting(t *testing.T, value string) *TimeTrigger {
	trigger := withSpec(t, &TimeTrigger{}, "target: {name: a}, schedule: '@daily'")
	trigger.Annotations = map[string]string{stoke.RunAtAnnotationKey: value}
	trigger.SetDefaults(t.Context())
	return trigger
}

func TestRequestedTime(t *testing.T) {
	for _, value := range []string{"2027-01-13T09:30:00Z", "2027-01-13T10:30:00+01:00", "2027-01-13T09:30:00.999Z"} {
		got, ok := triggerRequesting(t, value).RequestedTime()
		if !ok || !got.Equal(time.Date(2027, time.January, 13, 9, 30, 0, 0, time.UTC)) {
			t.Errorf("%s is %v, %t", value, got, ok)
		}
	}
}

func TestMalformedRequestIsRefusedOnlyAsItIsWritten(t *testing.T) {
	refused := []string{"metadata.annotations[stoke.dev/run-at]"}
	for _, value := range []string{"", "now", "1799832600", "2027-01-13 09:30", "0001-01-01T00:00:00Z"} {
		trigger := triggerRequesting(t, value)
		for name, test := range map[string]struct {
			ctx  context.Context
			want []string
		}{
			"a creation":       {apis.WithinCreate(t.Context()), refused},
			"a new annotation": {apis.WithinUpdate(t.Context(), &TimeTrigger{}), refused},
			"a new value":      {apis.WithinUpdate(t.Context(), triggerRequesting(t, "other")), refused},
			"another edit":     {apis.WithinUpdate(t.Context(), trigger), nil},
			"a reconcile":      {t.Context(), nil},
		} {
			testutil.Check(t, value+" in "+name, test.want, pathsOf(trigger.Validate(test.ctx)))
		}
	}
}
