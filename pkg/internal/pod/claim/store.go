package claim

import (
	"strings"
	"time"
)

const (
	// PrefetchPath, on Port, takes a Prefetch by PUT while the pod is empty.
	PrefetchPath = "/prefetch"

	// TicketEnv holds the ticket of a pod that loads itself. The function's container does not have it.
	TicketEnv = "STOKE_TICKET"
)

// StoreAccess lets a function's agent use the store, through the gateways.
type StoreAccess struct {
	URL         string `json:"url"`
	GatewayKey  string `json:"gatewayKey"`
	FunctionUID string `json:"functionUID"`
	Ticket      string `json:"ticket,omitempty"`
}

// Digest returns the digest of the code, or "" for an archive that has no checksum. It may be called on nil.
func (d *Download) Digest() string {
	switch {
	case d == nil:
		return ""
	case d.SHA256 != "":
		return "sha256:" + d.SHA256
	case d.Image != "":
		_, digest, _ := strings.Cut(d.Image, "@")
		return digest
	default:
		return d.Stored
	}
}

// Prefetch asks an empty pod to unpack the code that it is most likely to be claimed for.
type Prefetch struct {
	// MaxBytes is how much of the pod's disk the unpacked code may take.
	MaxBytes int64 `json:"maxBytes"`

	// Candidates are functions for which the sending replica is the leader. Other replicas may send other functions.
	Candidates []Candidate `json:"candidates"`
}

// Candidate is a function with stored code.
type Candidate struct {
	Entry
	Download *Download `json:"download"`

	// UsedAt is when the function last needed a pod. The most recently used functions are prefetched first.
	UsedAt time.Time `json:"usedAt"`
}
