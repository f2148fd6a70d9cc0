package fission

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/migrate/output"
)

// Fission's defaults for async calls, where they differ from Stoke's.
const (
	defaultAttempts = 3
	defaultMaxAge   = 6 * time.Hour
)

// async converts a Function's invocation. It also spells out Fission's defaults for a function that only a route calls that way.
func (c *converter) async(d *input.Document) *v1.AsyncSpec {
	invocation := d.Root.Get("spec", "invocation")
	if !invocation.Exists() && !c.hasAsyncRoute(d) {
		return nil
	}
	retry := invocation.Get("retry")
	if jitter := retry.Get("jitter"); jitter.Exists() && !jitter.Bool() {
		jitter.Note("Stoke always adds up to a tenth to each pause")
	}
	return &v1.AsyncSpec{
		Retry: v1.RetrySpec{
			Attempts:   new(cmp.Or(retry.Get("maxAttempts").Int(), defaultAttempts)),
			Backoff:    durationIfSet(retry.Get("backoffBase")),
			MaxBackoff: durationIfSet(retry.Get("backoffCap")),
		},
		MaxAge:    output.Duration(cmp.Or(invocation.Get("maxAge").Duration(), defaultMaxAge)),
		OnSuccess: c.destination(d, invocation.Get("onSuccess")),
		OnFailure: c.destination(d, invocation.Get("onFailure")),
	}
}

func (c *converter) hasAsyncRoute(function *input.Document) bool {
	if c.withAsyncRoutes == nil {
		c.withAsyncRoutes = sets.New[*input.Document]()
		for _, d := range c.Documents() {
			if d.Kind == kindHTTPTrigger && isAsync(d) {
				c.withAsyncRoutes.Insert(c.functionsOf(d)...)
			}
		}
	}
	return c.withAsyncRoutes.Has(function)
}

// durationIfSet leaves out a zero, which Fission takes for its default.
func durationIfSet(field *input.Field) v1.Duration {
	if length := field.Duration(); length > 0 {
		return output.Duration(length)
	}
	return ""
}

func (c *converter) destination(d *input.Document, field *input.Field) *v1.Target {
	field.Get("topic").LoseIfSet("Stoke calls only a function; let one publish to the topic")
	function := field.Get("function")
	if !function.IsSet() {
		return nil
	}
	target := c.target(d, function)
	function.Get("name").Lose("%s now gets the reply's own body, with X-Stoke-Source-* headers, in place of Fission's envelope; change how it reads that", target.Name)
	return &target
}

func isAsync(trigger *input.Document) bool {
	return strings.EqualFold(trigger.Root.Get("spec", "invocationMode").Text(), "async")
}

// asyncMode lets a route's callers ask for an async call if its function has settings for that, as they could in Fission.
func (c *converter) asyncMode(trigger *input.Document) v1.AsyncMode {
	mode := trigger.Root.Get("spec", "invocationMode")
	switch {
	case isAsync(trigger):
		return v1.AsyncAlways
	case mode.IsSet() && !strings.EqualFold(mode.Text(), "sync"):
		mode.Skip("expected async, or nothing; correct it")
	case slices.ContainsFunc(c.functionsOf(trigger), func(function *input.Document) bool { return function.Root.Get("spec", "invocation").Exists() }):
		mode.Note("callers now ask for an async call with X-Stoke-Async: true, in place of X-Fission-Invoke-Mode: async")
		return v1.AsyncOnRequest
	}
	return ""
}
