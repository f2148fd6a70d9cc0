package gateway

import (
	"context"
	"net/http"
	"sync"
	"time"

	"knative.dev/pkg/network"

	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/telemetry/usage"
)

// peerUsageTimeout keeps a gateway on a lost node from holding up the others' counts.
const peerUsageTimeout = time.Second

// usageSource implements api.Usage. The API server's proxy picks one gateway for each request, so that one asks the others.
type usageSource struct {
	*gateway
	apiPort int32
}

// Own returns this gateway's counts.
func (s usageSource) Own(namespace string) *usage.Report {
	return &usage.Report{Gateways: []usage.Gateway{{Name: s.name, Time: time.Now(), Services: s.observer.Metrics.UsageIn(namespace)}}}
}

// All adds the other ready gateways' counts. It passes the user's ticket on, so each gateway checks that for itself.
func (s usageSource) All(ctx context.Context, namespace, signedTicket string) *usage.Report {
	ctx, cancel := context.WithTimeout(ctx, peerUsageTimeout)
	defer cancel()
	report := s.Own(namespace)
	var mu sync.Mutex
	var asked sync.WaitGroup
	for _, peer := range s.owners.Others() {
		asked.Go(func() {
			theirs, err := usage.Get(ctx, s.transportTo(peer), usage.OwnPath, signedTicket)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				report.Missing = append(report.Missing, peer.TargetRef.Name)
			} else {
				report.Gateways = append(report.Gateways, theirs.Gateways...)
			}
		})
	}
	asked.Wait()
	return report
}

func (s usageSource) transportTo(peer index.Endpoint) http.RoundTripper {
	return network.RoundTripperFunc(func(r *http.Request) (*http.Response, error) { return s.peers.RoundTrip(peer.HostPort(s.apiPort), r) })
}
