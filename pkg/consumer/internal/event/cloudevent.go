package event

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/consumer/internal/source"
)

const jsonType = "application/json"

// attributePrefixes begin the headers of a binary-mode CloudEvent in Kafka, in NATS and SQS, and in AMQP.
var attributePrefixes = []string{"ce_", "ce-", "cloudevents_", "cloudevents:"}

// attributeOf returns the attribute that a header stands for, or nothing.
func attributeOf(header string) string {
	for _, prefix := range attributePrefixes {
		if len(header) > len(prefix) && strings.EqualFold(header[:len(prefix)], prefix) {
			return strings.ToLower(header[len(prefix):])
		}
	}
	return ""
}

func isAttributeName(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

func mediaTypeOf(contentType string) string {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

func isJSONType(contentType string) bool {
	mediaType := mediaTypeOf(contentType)
	return strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json")
}

// parseCloudEvent returns nil, and no error, for a message that does not claim to be one.
func parseCloudEvent(m *source.Message) (*Event, error) {
	switch contentType := Pairs(m.Headers).Get("Content-Type"); {
	case mediaTypeOf(contentType) == "application/cloudevents+json":
		return parseStructured(m)
	case slices.ContainsFunc(m.Headers, func(h source.Header) bool { return attributeOf(h.Name) == specVersionAttribute }):
		return parseBinary(m)
	case contentType == "" && bytes.Contains(m.Body, []byte(`"specversion"`)):
		// The SDKs send events to NATS with no header at all. This is only a guess, so a message that does not fit is not at fault.
		e, _ := parseStructured(m)
		return e, nil
	default:
		return nil, nil
	}
}

func parseBinary(m *source.Message) (*Event, error) {
	if len(m.Headers) > maxAttributes {
		return nil, fmt.Errorf("it has more than %d headers", maxAttributes)
	}
	e := &Event{Message: m, Data: m.Body}
	for _, header := range m.Headers {
		switch name := attributeOf(header.Name); {
		case name == contentTypeAttribute:
			e.addHeader(source.Header{Name: "Content-Type", Value: header.Value})
		case isAttributeName(name) && name != "data":
			e.Attributes.add(name, header.Value)
		default:
			e.addHeader(header)
		}
	}
	return e.checked()
}

// parseStructured gives errors of its own, because a parser's would quote the message, and they are shown in a status.
func parseStructured(m *source.Message) (*Event, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(m.Body, &members) != nil {
		return nil, errors.New("its body is not a JSON object")
	}
	e := &Event{Message: m, Headers: slices.DeleteFunc(slices.Clone(m.Headers), func(h source.Header) bool { return strings.EqualFold(h.Name, "Content-Type") })}
	if len(members) > maxAttributes {
		return nil, fmt.Errorf("it has more than %d attributes", maxAttributes)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var text string
		if json.Unmarshal(members[name], &text) != nil {
			text = string(members[name])
		}
		switch {
		case name == "data" || name == "data_base64":
		case name == contentTypeAttribute:
			e.addHeader(source.Header{Name: "Content-Type", Value: text})
		case isAttributeName(strings.ToLower(name)):
			e.Attributes.add(strings.ToLower(name), text)
		default:
			return nil, errors.New("the name of an attribute has more than letters and digits")
		}
	}
	var text string
	switch data := members["data"]; {
	case members["data_base64"] != nil:
		if json.Unmarshal(members["data_base64"], &e.Data) != nil {
			return nil, errors.New("its data_base64 is not base64")
		}
	case e.ContentType != "" && !isJSONType(e.ContentType) && json.Unmarshal(data, &text) == nil:
		e.Data = []byte(text)
	case data != nil:
		e.Data, e.ContentType = data, cmp.Or(e.ContentType, jsonType)
	}
	return e.checked()
}

func (e *Event) checked() (*Event, error) {
	for _, name := range []string{specVersionAttribute, idAttribute, sourceAttribute, typeAttribute} {
		if e.Attributes.Get(name) == "" {
			return nil, fmt.Errorf("it has no %s", name)
		}
	}
	return e, nil
}
