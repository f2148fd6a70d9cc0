package event

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/consumer/internal/source"
)

// The headers that are added to a message in a dead-letter topic.
const (
	causeHeader  = "stoke-error"
	originHeader = "stoke-origin"
)

// Reply returns the message that a function's reply to an event is published as. It keeps the event's key and trace, and is a
// CloudEvent if the reply is one.
func (f *Format) Reply(to *Event, header http.Header, body []byte) *source.Message {
	prefix := "ce-"
	if f.spec.Source.Kafka != nil {
		prefix = "ce_"
	}
	var headers Pairs
	for _, name := range slices.Sorted(maps.Keys(header)) {
		value := header.Get(name)
		if attribute := attributeOf(name); attribute != "" {
			if plain, err := url.PathUnescape(value); err == nil {
				value = plain
			}
			headers.add(prefix+attribute, value)
		} else if name == "Content-Type" || name == "Content-Encoding" {
			headers.add(strings.ToLower(name), value)
		}
	}
	headers.add(traceAttribute, to.Headers.Get(traceAttribute))
	return &source.Message{Key: to.Key(), Headers: headers, Body: body}
}

// DeadLetter returns the event's message as it was read, with the cause and the place that it came from.
func (e *Event) DeadLetter(cause string) *source.Message {
	headers := slices.DeleteFunc(slices.Clone(e.Message.Headers), func(h source.Header) bool { return h.Name == causeHeader || h.Name == originHeader })
	return &source.Message{Key: e.Message.Key, Body: e.Message.Body, Headers: append(headers,
		source.Header{Name: causeHeader, Value: strings.Join(strings.Fields(cause), " ")}, source.Header{Name: originHeader, Value: e.Message.ID})}
}
