package invoke

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/cli/internal/gateway"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// outagePatience is how long a wait goes on while no gateway, or no store, answers.
const outagePatience = 2 * time.Minute

// IsAccepted reports whether a gateway has stored the request as an async call.
func IsAccepted(response *http.Response) bool {
	return response.StatusCode == http.StatusAccepted && response.Header.Get(stoke.CallIDHeader) != "" && response.Header.Get(stoke.CallStateHeader) == ""
}

// Await polls the Location of a 202 until the call has ended, and returns what the Location then answers.
func Await(ctx context.Context, client *kube.Client, accepted *http.Response, isRouted bool) (*http.Response, error) {
	location, err := accepted.Location()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return nil, err
	}
	// A tunnel ends with its ticket, so each poll has its own.
	request.Close = true
	transport, answered := gateway.Transport(client, isRouted), time.Now()
	for pauses := (wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.5, Steps: math.MaxInt, Cap: 3 * time.Second}); ; {
		response, err := transport.RoundTrip(request)
		var state callapi.State
		if err == nil {
			state = callapi.State(response.Header.Get(stoke.CallStateHeader))
		}
		isOutage := state == "" && (err != nil && !errors.Is(err, gateway.ErrNoTicket) || err == nil && response.StatusCode == http.StatusServiceUnavailable)
		if state.HasEnded() || state == "" && (!isOutage || time.Since(answered) > outagePatience) {
			return response, err
		}
		if !isOutage {
			answered = time.Now()
		}
		if err == nil {
			response.Body.Close()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pauses.Step()):
		}
	}
}
