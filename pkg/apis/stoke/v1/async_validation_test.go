package v1

import "testing"

func TestAsyncValidation(t *testing.T) {
	cases{
		"":                             "",
		"onSuccess: {}, onFailure: {}": "",
		"onFailure: {kind: function, name: a}, maxAge: 720h, keepResults: 1s, maxInFlight: 10000": "",
		"retry: {backoff: 1h}":                                    "",
		"retry: {maxBackoff: 1ms}":                                "",
		"retry: {backoff: 2s, maxBackoff: 1s}":                    "retry.maxBackoff",
		"retry: {attempts: 0, backoff: 5}":                        "retry.attempts retry.backoff",
		"maxAge: 1d, keepResults: 0s, maxInFlight: 0":             "keepResults maxAge maxInFlight",
		"onSuccess: {name: a.b}, onFailure: {kind: Pod, name: a}": "onFailure.kind onSuccess.name",
	}.run(t, newFunction, onPool+"async: {%s}", "spec.async")
}

func TestAsyncModeValidation(t *testing.T) {
	cases{"async: Always": "", "async: onrequest": "", "async: later": "async"}.run(t, newTrigger, "path: /, targets: [{name: a}], %s", "spec")
}
