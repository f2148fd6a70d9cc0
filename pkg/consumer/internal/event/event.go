// Package event turns a source's messages into CloudEvents, and those into requests. It does no I/O.
package event

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/consumer/internal/source"
)

// The attributes that Stoke reads or sets.
const (
	specVersionAttribute = "specversion"
	idAttribute          = "id"
	sourceAttribute      = "source"
	typeAttribute        = "type"
	timeAttribute        = "time"
	keyAttribute         = "partitionkey"
	topicAttribute       = "topic"
	positionAttribute    = "position"
	traceAttribute       = "traceparent"
	contentTypeAttribute = "datacontenttype"
	headersAttribute     = "headers"
)

// Event is a message as the function gets it.
type Event struct {
	Message *source.Message

	// Attributes are the CloudEvent's, but for the content type.
	Attributes  Pairs
	ContentType string
	Data        []byte

	// Headers are those of the message that have not become attributes.
	Headers Pairs

	// Defect says why the event cannot be delivered, and never quotes the message. It is empty for one that can.
	Defect string
}

// Pairs are few enough that a map would cost more than it saves.
type Pairs []source.Header

// Get returns the first value of a name, in any letter case, or nothing.
func (p Pairs) Get(name string) string {
	for _, pair := range p {
		if strings.EqualFold(pair.Name, name) {
			return pair.Value
		}
	}
	return ""
}

// add does nothing if the value is empty, or if the name has one.
func (p *Pairs) add(name, value string) {
	if value != "" && p.Get(name) == "" {
		*p = append(*p, source.Header{Name: name, Value: value})
	}
}

// Map returns the first value of each name, with the names in lower case.
func (p Pairs) Map() map[string]string {
	byName := make(map[string]string, len(p))
	for _, pair := range slices.Backward(p) {
		byName[strings.ToLower(pair.Name)] = pair.Value
	}
	return byName
}

// ID is the CloudEvent's.
func (e *Event) ID() string { return e.Attributes.Get(idAttribute) }

// Key is empty for an event that waits for no other.
func (e *Event) Key() string { return e.Attributes.Get(keyAttribute) }

// Format makes the events and the requests of one trigger.
type Format struct {
	spec   *v1.EventTriggerSpec
	source string

	// contentType is set if the trigger's headers have one.
	contentType string
}

// NewFormat takes a valid spec.
func NewFormat(namespace, name string, spec *v1.EventTriggerSpec) *Format {
	f := &Format{spec: spec, source: fmt.Sprintf("/apis/%s/namespaces/%s/eventtriggers/%s", v1.SchemeGroupVersion, namespace, name)}
	for name, value := range spec.Headers {
		if strings.EqualFold(name, "Content-Type") {
			f.contentType = value
		}
	}
	return f
}

// Event never fails. A message that claims to be a CloudEvent, and is none, gives an ordinary event with a Defect.
func (f *Format) Event(m *source.Message) *Event {
	e, err := parseCloudEvent(m)
	if e == nil {
		e = f.wrap(m)
	}
	if err != nil {
		e.Defect = "the message is not a valid CloudEvent: " + err.Error()
	}
	e.Attributes.add(keyAttribute, m.Key)
	e.Attributes.add(topicAttribute, m.Topic)
	e.Attributes.add(positionAttribute, m.Position)
	e.Headers.add(traceAttribute, e.Attributes.Get(traceAttribute))
	if e.ContentType = cmp.Or(f.contentType, e.ContentType); e.ContentType == "" {
		e.ContentType = contentTypeOf(e.Data)
	}
	if size := e.headerBytes(); size > maxHeaderBytes {
		e.Defect = fmt.Sprintf("the message's key and headers take %d bytes, and a call has room for %d", size, maxHeaderBytes)
	}
	return e
}

// wrap makes an event of a message that is not one yet.
func (f *Format) wrap(m *source.Message) *Event {
	e := &Event{Message: m, Data: m.Body, Attributes: append(make(Pairs, 0, 8), Pairs{
		{Name: specVersionAttribute, Value: "1.0"}, {Name: idAttribute, Value: m.ID}, {Name: sourceAttribute, Value: f.source}, {Name: typeAttribute, Value: m.Type},
	}...)}
	// RFC 3339 has no other years, and a producer may set any time.
	if year := m.Time.UTC().Year(); year > 1970 && year <= 9999 {
		e.Attributes.add(timeAttribute, m.Time.UTC().Format(time.RFC3339Nano))
	}
	for _, header := range m.Headers {
		if attributeOf(header.Name) == keyAttribute {
			e.Attributes.add(keyAttribute, header.Value)
		} else {
			e.addHeader(header)
		}
	}
	return e
}

func (e *Event) addHeader(header source.Header) {
	if e.ContentType == "" && strings.EqualFold(header.Name, "Content-Type") && v1.CanBeHeader(header.Name, header.Value) {
		e.ContentType = header.Value
	} else {
		e.Headers = append(e.Headers, header)
	}
}

// contentTypeOf is for a message that names no type. Frameworks parse a body only if it has one, and some refuse JSON that is
// neither an object nor an array.
func contentTypeOf(data []byte) string {
	switch text := bytes.TrimSpace(data); {
	case len(data) == 0:
		return ""
	case !utf8.Valid(data):
		return "application/octet-stream"
	case len(text) > 0 && (text[0] == '{' || text[0] == '[') && json.Valid(data):
		return jsonType
	default:
		return "text/plain; charset=utf-8"
	}
}
