// Package tunnel reaches a gateway through the API server. Unlike the API server's proxy, a port-forward
// leaves the Host, the Authorization header and the bodies alone. No local port is opened.
package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/podstatus"
)

// Port names one of a gateway's.
type Port string

// Public serves routes, and Activator serves functions by their Host.
const (
	Public    Port = "http"
	Activator Port = "activator"
)

// Transport sends each request to a gateway, whatever its URL's host.
func Transport(client *kube.Client, port Port) http.RoundTripper {
	return &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, client, port) },
		DisableCompression: true,
	}
}

func dial(ctx context.Context, client *kube.Client, port Port) (net.Conn, error) {
	pod, number, err := findGateway(ctx, client, port)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("you may not list the pods of %s; ask for that and for pods/portforward there, or call the function's URL", kube.SystemNamespace)
	} else if err != nil {
		return nil, err
	}
	dialer, err := newDialer(client, pod)
	if err != nil {
		return nil, err
	}
	session, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, fmt.Errorf("the gateway cannot be reached: %w; ask for the right to pods/portforward in %s, or call the function's URL", err, kube.SystemNamespace)
	}
	stream, err := openStream(session, number)
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	// A stream has no deadlines or addresses, which the pipe supplies. Whichever side ends, the other sees it.
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(stream, far)
	}()
	go func() {
		defer session.Close()
		defer far.Close()
		_, _ = io.Copy(far, stream)
	}()
	return near, nil
}

func findGateway(ctx context.Context, client *kube.Client, port Port) (pod string, number int32, _ error) {
	list, err := client.Kube.CoreV1().Pods(kube.SystemNamespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=stoke,app.kubernetes.io/component=gateway"})
	if err != nil {
		return "", 0, err
	}
	// During an upgrade, the newest is the one that will stay.
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, pod := range list.Items {
		for _, container := range pod.Spec.Containers {
			i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == string(port) })
			if i >= 0 && podstatus.IsReady(&pod) {
				return pod.Name, container.Ports[i].ContainerPort, nil
			}
		}
	}
	return "", 0, fmt.Errorf("no gateway is ready; see %s", client.Scope.ListSystemPods())
}

// newDialer prefers WebSockets, as kubectl does, since proxies in front of an API server often refuse SPDY.
func newDialer(client *kube.Client, pod string) (httpstream.Dialer, error) {
	url := client.Kube.CoreV1().RESTClient().Post().Namespace(kube.SystemNamespace).Resource("pods").Name(pod).SubResource("portforward").URL()
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, client.Config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(client.Config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	return portforward.NewFallbackDialerForStreaming(overWebSocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}

// openStream makes the pair that the kubelet waits for, and returns the one that carries the data.
func openStream(session httpstream.Connection, port int32) (httpstream.Stream, error) {
	open := func(kind string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(header)
	}
	failures, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	// Left unread, it would stall the session. A failure also ends the data, which is how the caller learns of it.
	go func() { _, _ = io.Copy(io.Discard, failures) }()
	return open(corev1.StreamTypeData)
}
