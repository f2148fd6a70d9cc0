package event

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

const (
	// maxHeaderBytes leaves room, within a gateway's limit, for the trigger's own headers.
	maxHeaderBytes = 30 << 10
	maxAttributes  = 1000

	batchType = "application/cloudevents-batch+json"
)

// headerBytes returns at least the size that the event's headers have in a request.
func (e *Event) headerBytes() int {
	size := len(e.ContentType)
	for _, pairs := range [...]Pairs{e.Attributes, e.Headers} {
		for _, pair := range pairs {
			size += len("ce-: \r\n") + len(pair.Name) + len(pair.Value)
		}
	}
	// Escaping can triple the size, but it is not worth doing for an event that is far from the limit.
	if size < maxHeaderBytes/3 || size > maxHeaderBytes {
		return size
	}
	size = 0
	for name, values := range e.header() {
		size += len(values)*len(name+": \r\n") + len(strings.Join(values, ""))
	}
	return size
}

// header returns the headers of the event in binary mode.
func (e *Event) header() http.Header {
	header := make(http.Header, len(e.Attributes)+len(e.Headers)+6)
	var rest Pairs
	for _, h := range e.Headers {
		// A header that looks like an attribute would become one.
		if v1.CanBeHeader(h.Name, h.Value) && attributeOf(h.Name) == "" && !strings.EqualFold(h.Name, "Content-Type") {
			header.Add(h.Name, h.Value)
		} else {
			rest = append(rest, h)
		}
	}
	if rest != nil {
		header.Set(stoke.EscapedHeadersHeader, rest.query())
	}
	for _, attribute := range e.Attributes {
		header.Set("Ce-"+attribute.Name, escape(attribute.Value))
	}
	if e.ContentType != "" {
		header.Set("Content-Type", e.ContentType)
	}
	return header
}

// escape encodes an attribute as CloudEvents' HTTP binding asks.
func escape(value string) string {
	needsEscape := func(c rune) bool { return c <= ' ' || c > '~' || c == '"' || c == '%' }
	if !strings.ContainsFunc(value, needsEscape) {
		return value
	}
	var escaped []byte
	for _, c := range []byte(value) {
		if needsEscape(rune(c)) {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// query keeps the order of the pairs, which url.Values would not.
func (p Pairs) query() string {
	parts := make([]string, len(p))
	for i, pair := range p {
		parts[i] = url.QueryEscape(pair.Name) + "=" + url.QueryEscape(pair.Value)
	}
	return strings.Join(parts, "&")
}

// Request returns the call for one event in binary mode, or for several in the batch format. A trigger with batches always uses the
// latter, so that its function has one form to read. So does an event whose headers would not fit.
func (f *Format) Request(events ...*Event) *delivery.Request {
	request := &delivery.Request{Target: types.NamespacedName{Name: f.spec.Target.Name}, Method: http.MethodPost, Path: cmp.Or(f.spec.Path, "/")}
	contentType := events[0].ContentType
	if f.spec.BatchSize() == 1 && (events[0].Defect == "" || events[0].headerBytes() <= maxHeaderBytes) {
		request.Header, request.Body = events[0].header(), events[0].Data
	} else {
		request.Header, request.Body, contentType = http.Header{}, encodeBatch(events), batchType
	}
	for name, value := range f.spec.Headers {
		request.Header.Set(name, value)
	}
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", "stoke-eventtrigger")
	}
	return request
}
