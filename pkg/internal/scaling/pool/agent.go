package pool

import (
	"context"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

// Agent is a client of the agent in one pod.
type Agent interface {
	State(ctx context.Context) (claim.State, error)
	Claim(ctx context.Context, request *claim.Request) (claim.State, error)
	Prefetch(ctx context.Context, request *claim.Prefetch) error
	Close()
}

// Dialer returns a client of a pod's agent.
type Dialer func(*corev1.Pod) Agent

// NewDialer returns a Dialer whose clients accept only the key in the pod's status. That proves that the agent runs in the
// pod that the API server describes, and not in another pod with the same address.
func NewDialer(own *identity.Identity) Dialer {
	return func(pod *corev1.Pod) Agent {
		return claim.NewClient(net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(claim.Port)), own.TLS(agentKey(pod)))
	}
}

// agentKey returns the key that the pod's init container reported through the kubelet.
func agentKey(pod *corev1.Pod) identity.PublicKey {
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name == claim.InstallCommand && status.State.Terminated != nil {
			return identity.PublicKey(status.State.Terminated.Message)
		}
	}
	return ""
}

type dialerKey struct{}

// WithDialer hands a Dialer to the reconcilers' constructors.
func WithDialer(ctx context.Context, dial Dialer) context.Context {
	return context.WithValue(ctx, dialerKey{}, dial)
}

// DialerFromContext returns what WithDialer stored.
func DialerFromContext(ctx context.Context) Dialer { return ctx.Value(dialerKey{}).(Dialer) }
