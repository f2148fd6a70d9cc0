package v1

import (
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"knative.dev/pkg/apis"

	"stoke.dev/stoke/pkg/apis/internal/schedule"
	"stoke.dev/stoke/pkg/apis/stoke"
)

const (
	maxRunTextBytes     = 1024
	maxRunBodyBytes     = 64 << 10
	maxRetries          = 20
	maxStartingDeadline = 366 * 24 * time.Hour
)

var (
	concurrencyPolicies = []ConcurrencyPolicy{ConcurrencyAllow, ConcurrencyForbid}
	missedRunsPolicies  = []MissedRunsPolicy{MissedRunsLatest, MissedRunsAll, MissedRunsSkip}
)

// Validate implements apis.Validatable.
func (t *TimeTrigger) Validate(ctx context.Context) *apis.FieldError {
	return validateObject(ctx, t, t.Spec.validate).Also(t.validateRequest(ctx))
}

// validateRequest refuses a malformed request for a run as it is written. One that is already stored is not an error,
// because it must neither stop the schedule nor block other edits.
func (t *TimeTrigger) validateRequest(ctx context.Context) *apis.FieldError {
	value, isSet := t.Annotations[stoke.RunAtAnnotationKey]
	isWritten := apis.IsInCreate(ctx)
	if before, ok := apis.GetBaseline(ctx).(*TimeTrigger); ok {
		old, wasSet := before.Annotations[stoke.RunAtAnnotationKey]
		isWritten = !wasSet || old != value
	}
	if _, isValid := t.RequestedTime(); isValid || !isSet || !isWritten {
		return nil
	}
	return apis.ErrInvalidValue(fmt.Sprintf("%.64q", value), "metadata.annotations["+stoke.RunAtAnnotationKey+"]",
		"expected a time such as 2027-01-13T09:30:00Z; `date -u +%FT%TZ` prints the current one")
}

func (s *TimeTriggerSpec) validate() (errs *apis.FieldError) {
	for field, text := range map[string]string{"schedule": s.Schedule, "timeZone": s.TimeZone, "method": s.Method, "path": s.Path, "contentType": s.ContentType} {
		errs = errs.Also(validateSize(field, text, maxRunTextBytes))
	}
	if errs != nil {
		return errs
	}
	if s.StartingDeadline.Or(time.Second) < time.Second {
		errs = apis.ErrOutOfBoundsValue(s.StartingDeadline, time.Second, maxStartingDeadline, "startingDeadline")
	} else {
		errs = s.StartingDeadline.validate("startingDeadline", maxStartingDeadline)
	}
	return errs.Also(
		s.Target.validate().ViaField("target"),
		s.validateSchedule(),
		validateWith(runMethodProblems, "method", s.Method),
		validateWith(runPathProblems, "path", cmp.Or(s.Path, "/")),
		validateWith(contentTypeProblems, "contentType", cmp.Or(s.ContentType, "text/plain")),
		validateSize("body", s.Body, maxRunBodyBytes),
		validateOneOf("concurrencyPolicy", s.ConcurrencyPolicy, concurrencyPolicies...),
		validateOneOf("missedRuns", s.MissedRuns, missedRunsPolicies...),
		validateRange("retries", s.Retries, 0, maxRetries),
	)
}

func (s *TimeTriggerSpec) validateSchedule() *apis.FieldError {
	zone, err := s.zone()
	if err != nil {
		return apis.ErrGeneric(err.Error(), "timeZone")
	}
	return validateWith(func(text string) []string {
		if _, err := schedule.Parse(text, zone); err != nil {
			return []string{err.Error()}
		}
		return nil
	}, "schedule", s.Schedule)
}

func runMethodProblems(method string) []string {
	if !methodName.MatchString(method) || method == http.MethodConnect {
		return []string{"expected one method such as POST or GET, other than CONNECT"}
	}
	return nil
}

func runPathProblems(path string) []string {
	if _, err := url.ParseRequestURI(path); err != nil || !strings.HasPrefix(path, "/") || strings.ContainsAny(path, " #") {
		return []string{"expected a path such as /report?days=7: it starts with /, and has any space, # or % escaped"}
	}
	return nil
}

func contentTypeProblems(contentType string) []string {
	mediaType, _, err := mime.ParseMediaType(contentType)
	switch {
	case err != nil || !strings.Contains(mediaType, "/") || strings.ContainsFunc(contentType, unicode.IsControl):
		return []string{"expected a media type such as application/json"}
	case strings.HasPrefix(mediaType, "application/cloudevents"):
		return []string{"the body is the event's data, and cannot be an event itself"}
	}
	return nil
}
