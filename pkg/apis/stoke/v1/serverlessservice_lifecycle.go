package v1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

const (
	// ServerlessServiceConditionEndpointsReady is True when the public Service leads somewhere. That needs
	// no pod: a gateway holds the request until there is one.
	ServerlessServiceConditionEndpointsReady apis.ConditionType = "EndpointsReady"

	// ServerlessServiceConditionScalable is True when the scale target, if any, exists and is Stoke's to scale.
	ServerlessServiceConditionScalable apis.ConditionType = "Scalable"

	// ServerlessServiceConditionPodsHealthy is False when no pod is ready and one shows why it cannot start, or
	// when gateways can connect to none of those that are ready.
	ServerlessServiceConditionPodsHealthy apis.ConditionType = "PodsHealthy"

	// ServerlessServiceConditionHostsAdmitted is True when no other service has any of this one's hosts.
	ServerlessServiceConditionHostsAdmitted apis.ConditionType = "HostsAdmitted"
)

var serverlessServiceConditions = apis.NewLivingConditionSet(
	ServerlessServiceConditionEndpointsReady,
	ServerlessServiceConditionScalable,
	ServerlessServiceConditionPodsHealthy,
	ServerlessServiceConditionHostsAdmitted,
)

// GetGroupVersionKind implements kmeta.OwnerRefable.
func (*ServerlessService) GetGroupVersionKind() schema.GroupVersionKind {
	return SchemeGroupVersion.WithKind("ServerlessService")
}

// GetConditionSet implements duckv1.KRShaped.
func (*ServerlessService) GetConditionSet() apis.ConditionSet { return serverlessServiceConditions }

// GetStatus implements duckv1.KRShaped.
func (s *ServerlessService) GetStatus() *duckv1.Status { return &s.Status.Status }

// IsReady reports whether the current spec has been observed and is Ready.
func (s *ServerlessService) IsReady() bool { return Readiness(s).IsTrue() }

// MarkEndpointsReady records that the public Service leads somewhere.
func (s *ServerlessServiceStatus) MarkEndpointsReady() {
	serverlessServiceConditions.Manage(s).MarkTrue(ServerlessServiceConditionEndpointsReady)
}

// MarkEndpointsFailed records why the public Service leads nowhere.
func (s *ServerlessServiceStatus) MarkEndpointsFailed(reason, message string) {
	serverlessServiceConditions.Manage(s).MarkFalse(ServerlessServiceConditionEndpointsReady, reason, "%s", message)
}

// MarkScalable records that the scale target, if any, may be scaled.
func (s *ServerlessServiceStatus) MarkScalable() {
	serverlessServiceConditions.Manage(s).MarkTrue(ServerlessServiceConditionScalable)
}

// MarkNotScalable records why the scale target is left alone.
func (s *ServerlessServiceStatus) MarkNotScalable(reason, message string) {
	serverlessServiceConditions.Manage(s).MarkFalse(ServerlessServiceConditionScalable, reason, "%s", message)
}

// MarkPodsHealthy records that no pod is known to be stuck.
func (s *ServerlessServiceStatus) MarkPodsHealthy() {
	serverlessServiceConditions.Manage(s).MarkTrue(ServerlessServiceConditionPodsHealthy)
}

// MarkPodsFailing records why no pod takes calls.
func (s *ServerlessServiceStatus) MarkPodsFailing(reason, message string) {
	serverlessServiceConditions.Manage(s).MarkFalse(ServerlessServiceConditionPodsHealthy, reason, "%s", message)
}

// MarkHostsAdmitted records that the service has all its hosts.
func (s *ServerlessServiceStatus) MarkHostsAdmitted() {
	serverlessServiceConditions.Manage(s).MarkTrue(ServerlessServiceConditionHostsAdmitted)
}

// MarkHostsNotAdmitted records why the service lacks one of its hosts.
func (s *ServerlessServiceStatus) MarkHostsNotAdmitted(reason, message string) {
	serverlessServiceConditions.Manage(s).MarkFalse(ServerlessServiceConditionHostsAdmitted, reason, "%s", message)
}
