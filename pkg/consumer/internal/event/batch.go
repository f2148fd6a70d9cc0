package event

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/consumer/internal/source"
)

// encodeBatch writes the JSON itself, because encoding/json would compact each event's data, which is to arrive unchanged.
func encodeBatch(events []*Event) []byte {
	const bytesOfAttributes = 400
	size := 0
	for _, e := range events {
		size += len(e.Data) + bytesOfAttributes
	}
	batch := append(make([]byte, 0, size), '[')
	for _, e := range events {
		batch = append(e.appendJSON(batch), ',')
	}
	batch[len(batch)-1] = ']'
	return batch
}

func (e *Event) appendJSON(out []byte) []byte {
	out = append(out, '{')
	member := func(name, value string) {
		out = append(appendString(append(appendString(out, name), ':'), value), ',')
	}
	for _, attribute := range e.Attributes {
		member(attribute.Name, attribute.Value)
	}
	// An attribute cannot be an object, so the headers are a text.
	for _, extra := range [...]source.Header{
		{Name: contentTypeAttribute, Value: e.ContentType}, {Name: traceAttribute, Value: e.Headers.Get(traceAttribute)}, {Name: headersAttribute, Value: e.Headers.query()},
	} {
		if extra.Value != "" && e.Attributes.Get(extra.Name) == "" {
			member(extra.Name, extra.Value)
		}
	}
	switch isJSON, isText := isJSONType(e.ContentType), utf8.Valid(e.Data); {
	case len(e.Data) == 0:
	case isJSON && isText && json.Valid(e.Data):
		out = append(append(append(out, `"data":`...), e.Data...), ',')
	case !isJSON && isText:
		member("data", string(e.Data))
	default:
		member("data_base64", base64.StdEncoding.EncodeToString(e.Data))
	}
	out[len(out)-1] = '}'
	return out
}

// appendString escapes a text that is not UTF-8 as a header would be, since JSON has no way to hold it.
func appendString(out []byte, text string) []byte {
	if !utf8.ValidString(text) {
		text = escape(text)
	}
	if strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c == '"' || c == '\\' }) {
		quoted, _ := json.Marshal(text) // A string can always be encoded.
		return append(out, quoted...)
	}
	return append(append(append(out, '"'), text...), '"')
}

// FailedIn returns the IDs that a successful reply to a batch names as failed. A reply that is no JSON object names none. One that
// tries to name some, and cannot be understood, is an error: to take it for success would lose events.
func FailedIn(reply []byte, events []*Event) (sets.Set[string], error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(reply, &members) != nil {
		return nil, nil //nolint:nilerr // Any other body is allowed.
	}
	if _, isLambda := members["batchItemFailures"]; isLambda && members["failed"] == nil {
		var failures []struct{ ItemIdentifier string }
		if json.Unmarshal(members["batchItemFailures"], &failures) != nil || len(failures) > 0 {
			return nil, errors.New(`the reply has batchItemFailures; name the events that failed as {"failed": ["<id>"]}`)
		}
	}
	var ids []string
	if members["failed"] != nil && json.Unmarshal(members["failed"], &ids) != nil {
		return nil, errors.New(`"failed" in the reply is not a list of IDs`)
	} else if len(ids) == 0 {
		return nil, nil
	}
	unknown := sets.New(ids...)
	for _, e := range events {
		unknown.Delete(e.ID())
	}
	if len(unknown) > 0 {
		return nil, errors.New(`"failed" in the reply has an ID that no event of the batch has`)
	}
	return sets.New(ids...), nil
}
