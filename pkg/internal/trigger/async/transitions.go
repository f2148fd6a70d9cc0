package async

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// The functions of this file return a call's next record. They change no argument, and store nothing.

// maxCauses bounds a chain of follow-ups through different functions.
const maxCauses = 32

func newCall(ref callapi.Ref, request callapi.Request, settings Settings, now time.Time, delay time.Duration) *callapi.Call {
	call := &callapi.Call{Ref: ref, State: callapi.Queued, Request: request, Accepted: now, Due: now.Add(delay), Expires: now.Add(delay + settings.MaxAge)}
	if delay > 0 {
		call.State = callapi.Delayed
	}
	return call
}

// afterAttempt takes a call whose Attempts include this one, and the function's reply if there was a whole one.
func afterAttempt(call callapi.Call, result delivery.Result, reply *callapi.Reply, settings Settings, now time.Time) *callapi.Call {
	call.Error = result.Message
	if result.Outcome == delivery.Succeeded {
		return end(call, callapi.Succeeded, reply, settings, now)
	}
	delay, ok := settings.Retry.Next(call.Attempts-call.Uncounted, result)
	switch due := now.Add(delay); {
	case !ok:
	case due.After(call.Expires):
		call.Error += ", and the next attempt would come after maxAge"
	default:
		call.State, call.Due = callapi.Delayed, due
		return &call
	}
	return end(call, callapi.Failed, reply, settings, now)
}

// expire takes what the call was last waiting for, if anything.
func expire(call callapi.Call, obstacle string, settings Settings, now time.Time) *callapi.Call {
	call.Error = "maxAge has passed; " + cmp.Or(obstacle, call.Error, "the call was still waiting for its turn")
	return end(call, callapi.Failed, nil, settings, now)
}

func end(call callapi.Call, state callapi.State, reply *callapi.Reply, settings Settings, now time.Time) *callapi.Call {
	call.State, call.Reply, call.Ended, call.KeepUntil = state, reply, now, now.Add(settings.KeepResults)
	if state == callapi.Failed {
		call.KeepUntil = now.Add(deadLetterLifetime)
	} else if call.Fingerprint != nil {
		// A repeat that found its key, but no call, would run.
		call.KeepUntil = slices.MaxFunc([]time.Time{call.KeepUntil, call.Accepted.Add(keyLifetime + time.Minute)}, time.Time.Compare)
	}

	if state == callapi.Failed {
		call.Request = WithoutCredentials(call.Request)
	} else {
		// Only a dead letter can be sent again.
		call.Request.Header, call.Request.RemovedHeaders, call.Request.Body = tracingOf(call.Request.Header), nil, callapi.Body{}
	}

	// Each function's onSuccess and onFailure fire once in a chain, so that a function which names itself does not loop.
	next := map[callapi.State]string{callapi.Succeeded: settings.OnSuccess, callapi.Failed: settings.OnFailure}[state]
	if next != "" && len(call.Causes) < maxCauses && !slices.Contains(call.Causes, causeOf(&call)) {
		call.FollowUp = &callapi.Ref{Function: next, ID: callapi.NewID()}
	}
	return &call
}

func causeOf(ended *callapi.Call) string { return fmt.Sprintf("%s/%s", ended.Function, ended.State) }

// tracingOf returns the headers that tie a follow-up to the first request.
func tracingOf(header http.Header) http.Header {
	return pick(header, "Traceparent", "Tracestate", routes.RequestIDHeader)
}

func pick(header http.Header, names ...string) http.Header {
	picked := http.Header{}
	for _, name := range names {
		if values := header[name]; len(values) > 0 {
			picked[name] = values
		}
	}
	return picked
}

// followUpOf returns the call to onSuccess or onFailure, with no body yet. The settings are those of its own function.
func followUpOf(ended *callapi.Call, settings Settings, now time.Time) *callapi.Call {
	header := tracingOf(ended.Request.Header)
	header.Set(stoke.SourceCallIDHeader, ended.ID)
	header.Set(stoke.SourceFunctionHeader, ended.Function)
	if ended.Error != "" {
		header.Set(stoke.SourceErrorHeader, strings.Join(strings.FieldsFunc(ended.Error, unicode.IsControl), " "))
	}
	if reply := ended.Reply; reply != nil {
		maps.Copy(header, pick(reply.Header, "Content-Type", "Content-Encoding"))
		header.Set(stoke.SourceStatusHeader, strconv.Itoa(reply.Status))
		if reply.IsTruncated {
			header.Set(stoke.TruncatedHeader, "true")
		}
	}
	call := newCall(*ended.FollowUp, callapi.Request{Method: http.MethodPost, Host: ended.FollowUp.Function, URI: "/", Path: "/", Header: header}, settings, now, 0)
	call.Causes = append(slices.Clone(ended.Causes), causeOf(ended))
	return call
}

// revive gives a dead letter as many attempts and as much time as a new call.
func revive(call callapi.Call, header http.Header, settings Settings, now time.Time) *callapi.Call {
	merged := http.Header{}
	maps.Copy(merged, call.Request.Header)
	maps.Copy(merged, header)
	call.Request.Header = merged
	call.Request.RemovedHeaders = slices.DeleteFunc(slices.Clone(call.Request.RemovedHeaders), func(name string) bool { return header[name] != nil })
	call.State, call.Due, call.Expires, call.Uncounted = callapi.Queued, now, now.Add(settings.MaxAge), call.Attempts
	call.Ended, call.KeepUntil, call.Reply, call.FollowUp = time.Time{}, time.Time{}, nil, nil
	return &call
}
