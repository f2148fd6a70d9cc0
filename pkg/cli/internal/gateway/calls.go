package gateway

import (
	"context"
	"sync"
	"time"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// CallClient returns a client for the namespace's async calls.
func CallClient(client *kube.Client) (*callapi.Client, error) {
	base, transport, err := connect(client)
	signed := renewing(func(ctx context.Context) (string, error) { return requestTicket(ctx, client) })
	return &callapi.Client{Transport: transport, URL: base, Ticket: signed}, err
}

// renewing returns a function that gives the same ticket until half of its lifetime has passed.
func renewing(request func(context.Context) (string, error)) func(context.Context) (string, error) {
	var mu sync.Mutex
	var signed string
	var renewAt time.Time
	return func(ctx context.Context) (_ string, err error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Now().After(renewAt) {
			if signed, err = request(ctx); err == nil {
				renewAt = time.Now().Add(ticket.Lifetime / 2)
			}
		}
		return signed, err
	}
}
