package event

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	cloudevent "github.com/cloudevents/sdk-go/v2/event"
	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/consumer/internal/source"
	"stoke.dev/stoke/pkg/internal/testutil"
)

var plainFormat = NewFormat("ns", "orders", &v1.EventTriggerSpec{Target: v1.Target{Name: "f"}})

func message(body string, headers ...string) *source.Message {
	m := &source.Message{ID: "t/1", Type: "dev.stoke.test", Topic: "t", Position: "1", Body: []byte(body)}
	for i := 0; i < len(headers); i += 2 {
		m.Headers = append(m.Headers, source.Header{Name: headers[i], Value: headers[i+1]})
	}
	return m
}

func TestRequest(t *testing.T) {
	const structured = `{"specversion": "1.0", "id": "own", "source": "/shop", "type": "paid", "Count": 3, `
	for _, test := range []struct {
		name    string
		message *source.Message
		body    string
		want    map[string]string
	}{{
		name: "a message becomes an event", message: message(` {"a": 1}`), body: ` {"a": 1}`,
		want: map[string]string{
			"Ce-Specversion": "1.0", "Ce-Id": "t/1", "Ce-Type": "dev.stoke.test", "Ce-Source": "/apis/stoke.dev/v1/namespaces/ns/eventtriggers/orders",
			"Ce-Topic": "t", "Ce-Position": "1", "Ce-Time": "", "Content-Type": "application/json",
		},
	}, {
		name: "a bare number is text", message: message("12"), body: "12", want: map[string]string{"Content-Type": "text/plain; charset=utf-8"},
	}, {
		name: "its own type wins", message: message("{}", "CONTENT-TYPE", "text/csv"), body: "{}", want: map[string]string{"Content-Type": "text/csv"},
	}, {
		name:    "headers stay text",
		message: message("", "a", "1\r\nX-Evil: 1", "Host", "other", "x_stoke_async", "true", "b c", "é", "ce-id", "forged", "fine", "yes", "ce_partitionkey", "k \xff%"),
		want: map[string]string{
			"X-Stoke-Headers": "a=1%0D%0AX-Evil%3A+1&Host=other&x_stoke_async=true&b+c=%C3%A9&ce-id=forged", "A": "", "Host": "", "Fine": "yes",
			"Ce-Id": "t/1", "Ce-Partitionkey": "k%20%FF%25", "Content-Type": "",
		},
	}, {
		name:    "a binary event stays that event",
		message: message("x", "cloudEvents:specversion", "1.0", "cloudEvents:id", "own", "cloudEvents:source", "/shop", "cloudEvents:type", "paid", "cloudEvents:traceparent", "00-1"),
		body:    "x", want: map[string]string{"Ce-Id": "own", "Ce-Source": "/shop", "Ce-Topic": "t", "Traceparent": "00-1"},
	}, {
		name: "so does a structured one", message: message(structured+`"data": {"a" : 1}}`, "content-type", "application/cloudevents+json; charset=utf-8"),
		body: `{"a" : 1}`, want: map[string]string{"Ce-Id": "own", "Ce-Count": "3", "Content-Type": "application/json", "X-Stoke-Headers": ""},
	}, {
		name: "even with no header", message: message(structured + `"datacontenttype": "text/xml", "data": "<a/>"}`),
		body: "<a/>", want: map[string]string{"Ce-Id": "own", "Content-Type": "text/xml"},
	}, {
		name: "with bytes", message: message(structured + `"data_base64": "/w=="}`), body: "\xff", want: map[string]string{"Content-Type": "application/octet-stream"},
	}, {
		name: "a mention of specversion is no event", message: message(`{"specversion": 1}`), body: `{"specversion": 1}`, want: map[string]string{"Ce-Id": "t/1"},
	}} {
		t.Run(test.name, func(t *testing.T) {
			e := plainFormat.Event(test.message)
			request, got := plainFormat.Request(e), map[string]string{}
			for name := range test.want {
				got[name] = request.Header.Get(name)
			}
			testutil.Check(t, "The headers", test.want, got)
			testutil.Check(t, "The body and the defect", []string{test.body, ""}, []string{string(request.Body), e.Defect})
		})
	}
}

func TestDefects(t *testing.T) {
	for want, m := range map[string]*source.Message{
		"it has no id":         message("private", "ce_specversion", "1.0"),
		"is not a JSON object": message("private", "content-type", "application/cloudevents+json"),
		"is not base64":        message(`{"data_base64": "private!"}`, "content-type", "application/cloudevents+json"),
		"a call has room":      message("private", "long", strings.Repeat("é", 6000)),
	} {
		e := plainFormat.Event(m)
		if !strings.Contains(e.Defect, want) || strings.Contains(e.Defect, "private") {
			t.Errorf("The defect is %q, want %q and nothing of the message", e.Defect, want)
		}
		if request := plainFormat.Request(e); !bytes.Contains(request.Body, []byte("private")) || len(fmt.Sprint(request.Header)) > maxHeaderBytes {
			t.Errorf("The dead letter for %q has lost its body, or its headers do not fit", want)
		}
	}
}

// TestAnyMessageSurvives has net/http and the CloudEvents SDK read back what is made of random bytes.
func TestAnyMessageSurvives(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	parts := []string{"{", "}", `"a"`, ":", "1", " ", "\n", "\xff", "é", `\`, "%", "[]", "content-type", "application/json", "ce-"}
	text := func() (made string) {
		for range random.IntN(5) {
			made += parts[random.IntN(len(parts))]
		}
		return made
	}
	batchFormat := NewFormat("ns", "orders", &v1.EventTriggerSpec{Batch: v1.BatchSpec{Size: new(int32(2))}})
	for range 2000 {
		m := message(text(), text(), text())
		m.Key = text()
		single := plainFormat.Request(plainFormat.Event(m))
		for name, values := range single.Header {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(values[0]) {
				t.Fatalf("%+v has the header %q: %q", m, name, values)
			}
		}
		testutil.Check(t, "The key", m.Key, testutil.Must(url.PathUnescape(single.Header.Get("Ce-Partitionkey"))))

		var batch []cloudevent.Event
		encoded := batchFormat.Request(batchFormat.Event(m), batchFormat.Event(m)).Body
		if err := json.Unmarshal(encoded, &batch); err != nil || len(batch) != 2 || !bytes.Equal(bytes.TrimSpace(batch[1].Data()), bytes.TrimSpace(m.Body)) {
			t.Fatalf("%+v is encoded as %s: %v", m, encoded, err)
		}
	}
}

func TestFailedIn(t *testing.T) {
	events := []*Event{plainFormat.Event(message(""))}
	for reply, want := range map[string]string{
		"": "", "ok": "", "[1]": "", `{"failed": []}`: "", `{"failed": null}`: "", `{"batchItemFailures": []}`: "", `{"failed": ["t/1"]}`: "t/1",
		`{"failed": ["t/2"]}`: "error", `{"failed": "t/1"}`: "error", `{"batchItemFailures": [{"itemIdentifier": "t/1"}]}`: "error",
	} {
		failed, err := FailedIn([]byte(reply), events)
		got := strings.Join(sets.List(failed), ",")
		if err != nil {
			got = "error"
		}
		testutil.Check(t, "The failures in "+reply, want, got)
	}
}
