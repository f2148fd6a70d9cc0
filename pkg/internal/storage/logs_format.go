package storage

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
)

// The layout of logs in JetStream is a persistent format, whose version is part of logStreamPrefix. Each namespace has one
// stream, named after the namespace's UID. A message is consecutive lines of one pod, on the subject
// <stream>.<function>.<pod's UID>. Each line of its body is a time in Unix nanoseconds, a space and the text.
const (
	logStreamPrefix = "stoke-logs-v1-"

	podHeader      = "Pod"
	revisionHeader = "Revision"

	// spanHeader has the times of the first and last lines and the number of lines, so that a search need not read bodies.
	spanHeader = "Span"

	// MaxLogBatchBytes bounds the sum of LogLineBytes over the lines of one message. It leaves room for the longest line,
	// and for the headers within the 512 KiB that Stoke asks of a NATS server.
	MaxLogBatchBytes = 384 << 10

	// lineOverheadBytes is about what a line takes in memory besides its text. It takes less in the store.
	lineOverheadBytes = 64
)

// LogLineBytes is what a line counts for in limits.
func LogLineBytes(line podlog.Line) int { return len(line.Text) + lineOverheadBytes }

func logStream(namespace Namespace) string { return logStreamPrefix + namespace.UID }

func logSubject(namespace Namespace, function, podUID string) (string, error) {
	if err := checkFunction(function); err != nil {
		return "", err
	}
	return logStream(namespace) + "." + function + "." + podUID, nil
}

// span describes the lines of a message.
type span struct {
	first, last time.Time
	count       int
}

func encodeLogBatch(subject string, source logapi.Source, lines []podlog.Line) *nats.Msg {
	message := nats.NewMsg(subject)
	message.Header.Set(podHeader, source.Pod)
	message.Header.Set(revisionHeader, source.Revision)
	message.Header.Set(spanHeader, fmt.Sprint(lines[0].Time.UnixNano(), lines[len(lines)-1].Time.UnixNano(), len(lines)))
	for _, line := range lines {
		message.Data = fmt.Appendf(message.Data, "%d %s\n", line.Time.UnixNano(), line.Text)
	}
	return message
}

func decodeSource(subject string, header nats.Header) logapi.Source {
	_, rest, _ := strings.Cut(subject, ".")
	function, podUID, _ := strings.Cut(rest, ".")
	return logapi.Source{Function: function, Revision: header.Get(revisionHeader), Pod: header.Get(podHeader), PodUID: podUID}
}

// decodeSpan returns an empty span for a message that Stoke did not write, so that it hides no other.
func decodeSpan(header nats.Header) span {
	var first, last int64
	var count int
	if _, err := fmt.Sscan(header.Get(spanHeader), &first, &last, &count); err != nil {
		return span{}
	}
	return span{first: time.Unix(0, first).UTC(), last: time.Unix(0, last).UTC(), count: count}
}

// decodeLines returns the lines of a body that are within the query's times.
func decodeLines(body []byte, query logapi.Query) (lines []podlog.Line) {
	for line := range strings.Lines(string(body)) {
		stamp, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		nanoseconds, err := strconv.ParseInt(stamp, 10, 64)
		if at := time.Unix(0, nanoseconds).UTC(); err == nil && query.Overlaps(at, at) {
			lines = append(lines, podlog.Line{Time: at, Text: text})
		}
	}
	return lines
}
