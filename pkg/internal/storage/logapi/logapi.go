// Package logapi is the protocol by which the command line reads stored logs through a gateway. It links no NATS client.
package logapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const (
	// Path takes a POST of a Query, and answers with a Record on each line.
	Path = "/v1/logs"

	maxMessageBytes = 2 << 10
)

// Query selects lines of one function. A field that is zero selects all.
type Query struct {
	Function string `json:"function"`

	// Revision and Pod are names.
	Revision string `json:"revision,omitempty"`
	Pod      string `json:"pod,omitempty"`

	// Since and Until are both included.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`

	// Tail asks for the last lines only. The store may return some more.
	Tail int `json:"tail,omitempty"`
}

// Source is the pod that wrote some lines.
type Source struct {
	Function string `json:"function"`
	Revision string `json:"revision"`
	Pod      string `json:"pod"`
	PodUID   string `json:"podUID"`
}

// SourceOf describes a function's pod.
func SourceOf(pod metav1.Object) Source {
	labels := pod.GetLabels()
	return Source{Function: labels[stoke.FunctionLabelKey], Revision: labels[stoke.RevisionLabelKey], Pod: pod.GetName(), PodUID: string(pod.GetUID())}
}

// Selects reports whether the query asks for a pod's lines.
func (q Query) Selects(s Source) bool {
	return q.Function == s.Function && (q.Revision == "" || q.Revision == s.Revision) && (q.Pod == "" || q.Pod == s.Pod)
}

// Overlaps reports whether the query asks for any moment from first to last.
func (q Query) Overlaps(first, last time.Time) bool {
	return !last.Before(q.Since) && (q.Until.IsZero() || !first.After(q.Until))
}

// Batch is consecutive lines of one pod. A pod's batches come in order, but those of different pods overlap in time.
type Batch struct {
	Source
	Lines []podlog.Line `json:"lines"`
}

// Record is one line of a reply. The last has IsEnd or Error, because a proxy may hide that a reply was cut short.
type Record struct {
	Batch *Batch `json:"batch,omitempty"`
	Error string `json:"error,omitempty"`
	IsEnd bool   `json:"end,omitempty"`
}

// Client works in the namespace of its ticket.
type Client struct {
	Transport http.RoundTripper
	URL       string
	Ticket    string
}

// Read calls use for each batch that the query selects.
func (c *Client) Read(ctx context.Context, query Query, use func(Batch)) error {
	body, err := json.Marshal(query)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+Path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set(ticket.Header, c.Ticket)
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("no gateway can be reached: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return readRecords(response.Body, use)
	}
	message, _ := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes)) // The status says enough without it.
	if message = bytes.TrimSpace(message); response.Header.Get(stoke.ErrorHeader) == "" {
		return fmt.Errorf("no gateway that serves logs can be reached: %s: %s", response.Status, message)
	}
	return errors.New(string(message))
}

func readRecords(body io.Reader, use func(Batch)) error {
	for decoder := json.NewDecoder(body); ; {
		var record Record
		switch err := decoder.Decode(&record); {
		case err != nil:
			return fmt.Errorf("the gateway's reply was cut short: %w", err)
		case record.Error != "":
			return errors.New(record.Error)
		case record.IsEnd:
			return nil
		case record.Batch != nil:
			use(*record.Batch)
		}
	}
}
