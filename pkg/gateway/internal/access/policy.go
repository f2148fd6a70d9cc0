package access

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// caller is the origin of a call. Only address is set if no pod is known to have that address.
type caller struct {
	address         netip.Addr
	pod             *pod
	namespaceLabels labels.Set
}

// policy is the ingress half of a NetworkPolicy, with its selectors and ranges parsed.
type policy struct {
	metav1.ObjectMeta

	limitsIngress bool
	selects       labels.Selector
	rules         []rule
}

// rule admits any caller if it has no peers, and to any port if it has no ports.
type rule struct {
	peers []func(*caller) bool
	ports []networkingv1.NetworkPolicyPort
}

// admits reports whether a namespace's policies would let a caller connect to one of its pods.
func admits(policies []*policy, from *caller, to *v1.PodProfile) bool {
	isIsolated := false
	for _, p := range policies {
		if !p.limitsIngress || !p.selects.Matches(labels.Set(to.Labels)) {
			continue
		}
		if slices.ContainsFunc(p.rules, func(r rule) bool { return r.hasPort(to) && r.hasPeer(from) }) {
			return true
		}
		isIsolated = true
	}
	return !isIsolated
}

func (r rule) hasPeer(from *caller) bool {
	return len(r.peers) == 0 || slices.ContainsFunc(r.peers, func(matches func(*caller) bool) bool { return matches(from) })
}

func (r rule) hasPort(to *v1.PodProfile) bool {
	return len(r.ports) == 0 || slices.ContainsFunc(r.ports, func(p networkingv1.NetworkPolicyPort) bool {
		switch {
		case ptr.Deref(p.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
			return false
		case p.Port == nil:
			return true
		case p.Port.Type == intstr.String:
			return p.Port.StrVal == to.PortName
		default:
			return p.Port.IntVal <= to.Port && to.Port <= ptr.Deref(p.EndPort, p.Port.IntVal)
		}
	})
}

// parsePolicy parses a NetworkPolicy's ingress rules. It fails closed: a malformed part is read so as to admit the fewest
// callers.
func parsePolicy(from *networkingv1.NetworkPolicy) *policy {
	p := &policy{
		ObjectMeta:    metav1.ObjectMeta{Namespace: from.Namespace, Name: from.Name},
		limitsIngress: len(from.Spec.PolicyTypes) == 0 || slices.Contains(from.Spec.PolicyTypes, networkingv1.PolicyTypeIngress),
	}
	var err error
	if p.selects, err = metav1.LabelSelectorAsSelector(&from.Spec.PodSelector); err != nil {
		p.selects = labels.Everything()
		return p
	}
	for _, ingress := range from.Spec.Ingress {
		r := rule{ports: ingress.Ports}
		for _, peer := range ingress.From {
			r.peers = append(r.peers, parsePeer(from.Namespace, peer))
		}
		p.rules = append(p.rules, r)
	}
	return p
}

func parsePeer(namespace string, peer networkingv1.NetworkPolicyPeer) func(*caller) bool {
	if peer.IPBlock != nil {
		return parseBlock(peer.IPBlock)
	}
	pods, namespaces := parseSelector(peer.PodSelector), parseSelector(peer.NamespaceSelector)
	return func(from *caller) bool {
		switch {
		case from.pod == nil || !pods.Matches(labels.Set(from.pod.Labels)):
			return false
		case peer.NamespaceSelector == nil:
			return from.pod.Namespace == namespace
		default:
			return namespaces.Matches(from.namespaceLabels)
		}
	}
}

func parseSelector(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func parseBlock(block *networkingv1.IPBlock) func(*caller) bool {
	within, _ := netip.ParsePrefix(block.CIDR) // A malformed range contains nothing.
	var except []netip.Prefix
	for _, text := range block.Except {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			prefix = within
		}
		except = append(except, prefix)
	}
	return func(from *caller) bool {
		return within.Contains(from.address) && !slices.ContainsFunc(except, func(p netip.Prefix) bool { return p.Contains(from.address) })
	}
}
