package config

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"knative.dev/pkg/network"
	"knative.dev/pkg/system"
)

// GatewayService names the Service of the gateways' public port.
const GatewayService = "gateway"

// Sharing implements routes.Sharing for a cluster.
type Sharing struct {
	Config     func() *Config
	Namespaces corev1listers.NamespaceLister

	// Services must be able to list the Service named GatewayService.
	Services corev1listers.ServiceLister
}

// IsSharedHost reports whether a host is the host of gateway-url, is listed in shared-hosts, or is one of the gateway's
// own names or addresses.
func (s Sharing) IsSharedHost(host string) bool {
	c := s.Config()
	return strings.EqualFold(host, strings.TrimSuffix(c.GatewayURL.Hostname(), ".")) || slices.Contains(c.SharedHosts, host) ||
		isServiceName(host) || isAddress(host) || s.isLoadBalancerName(host)
}

// IsNamespace reports whether Stoke works in a namespace of that name.
func (s Sharing) IsNamespace(name string) bool {
	_, err := s.Namespaces.Get(name)
	return err == nil && s.Config().Allows(name)
}

func isServiceName(host string) bool {
	name, rest, _ := strings.Cut(host, ".")
	namespace, domain, _ := strings.Cut(rest, ".")
	return name == GatewayService && (rest == "" || namespace == system.Namespace() && IsServiceDomain(domain))
}

// IsServiceDomain reports whether a Service's name and namespace may be followed by this domain.
func IsServiceDomain(domain string) bool {
	return domain == "" || domain == "svc" || domain == "svc."+network.GetClusterDomainName()
}

// isAddress reports whether a host is an IP address or localhost. Any address at which a request has arrived must be the
// gateway's own, and localhost reaches the gateway through a port-forward.
func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost"
}

func (s Sharing) isLoadBalancerName(host string) bool {
	service, err := s.Services.Services(system.Namespace()).Get(GatewayService)
	return err == nil && slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(ingress corev1.LoadBalancerIngress) bool {
		return strings.EqualFold(ingress.Hostname, host)
	})
}
