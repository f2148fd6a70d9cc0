// Package usage is the protocol by which the command line reads the gateways' counts of one namespace's calls.
package usage

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const (
	// Path answers a GET with the Report of every ready gateway, and OwnPath with that of the gateway that is asked.
	Path    = "/v1/usage"
	OwnPath = "/v1/usage/own"

	maxMessageBytes = 2 << 10
)

// Report is the totals of some gateways. They only grow, so a reader finds rates by comparing two reports.
type Report struct {
	Gateways []Gateway `json:"gateways"`

	// Missing names the ready gateways that did not answer.
	Missing []string `json:"missing,omitempty"`
}

// Gateway is one gateway's totals since it started.
type Gateway struct {
	Name     string    `json:"name"`
	Time     time.Time `json:"time"`
	Services []Service `json:"services"`
}

// Service is a gateway's totals for one ServerlessService.
type Service struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`

	// Function names the service's owner, if that is a Function. It differs from Name for a candidate.
	Function string `json:"function,omitempty"`

	// Pods take calls now, and InFlight calls are in one or are waiting for one.
	Pods     int   `json:"pods,omitempty"`
	InFlight int64 `json:"inFlight,omitempty"`

	Totals `json:",inline"`
}

// Totals count calls as their replies start.
type Totals struct {
	Calls int64 `json:"calls,omitempty"`

	// Errors are the replies with a 5xx, from the function or from the gateway.
	Errors int64 `json:"errors,omitempty"`

	// ColdStarts are the calls that found no pod.
	ColdStarts int64 `json:"coldStarts,omitempty"`

	// Seconds is the time until the replies started, added up.
	Seconds float64 `json:"seconds,omitempty"`

	// Buckets are a cumulative histogram of that time.
	Buckets []Bucket `json:"buckets,omitempty"`
}

// Bucket counts the calls that took at most so many seconds.
type Bucket struct {
	Seconds float64 `json:"le"`
	Calls   int64   `json:"n"`
}

// Get asks a gateway for a report on the namespace of the ticket.
func Get(ctx context.Context, transport http.RoundTripper, url, signedTicket string) (*Report, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(ticket.Header, signedTicket)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("no gateway can be reached: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes)) // The status says enough without it.
		return nil, fmt.Errorf("no gateway gives its counts: %s: %s", response.Status, strings.TrimSpace(string(message)))
	}
	report := &Report{}
	if err := json.NewDecoder(response.Body).Decode(report); err != nil {
		return nil, fmt.Errorf("the gateway's reply was cut short: %w", err)
	}
	return report, nil
}
