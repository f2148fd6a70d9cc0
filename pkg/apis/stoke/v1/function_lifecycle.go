package v1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

const (
	// FunctionConditionEnvironmentReady is True when the Environment can supply pods.
	FunctionConditionEnvironmentReady apis.ConditionType = "EnvironmentReady"

	// FunctionConditionVersionReady is True when the current code, Secrets and ConfigMaps are what answers.
	FunctionConditionVersionReady apis.ConditionType = "VersionReady"

	// FunctionConditionServiceReady is True when the function's URL works.
	FunctionConditionServiceReady apis.ConditionType = "ServiceReady"

	// FunctionConditionRolloutReady is True unless a revision that is released gradually has yet to get the share
	// that the spec asks for.
	FunctionConditionRolloutReady apis.ConditionType = "RolloutReady"

	// FunctionConditionServing is True when some revision answers, if not the latest. Ready does not depend on it.
	FunctionConditionServing apis.ConditionType = "Serving"
)

var functionConditions = apis.NewLivingConditionSet(
	FunctionConditionEnvironmentReady,
	FunctionConditionVersionReady,
	FunctionConditionServiceReady,
	FunctionConditionRolloutReady,
)

// GetGroupVersionKind implements kmeta.OwnerRefable.
func (*Function) GetGroupVersionKind() schema.GroupVersionKind {
	return SchemeGroupVersion.WithKind("Function")
}

// GetConditionSet implements duckv1.KRShaped.
func (*Function) GetConditionSet() apis.ConditionSet { return functionConditions }

// GetStatus implements duckv1.KRShaped.
func (f *Function) GetStatus() *duckv1.Status { return &f.Status.Status }

// IsReady reports whether the current spec has been observed and is Ready.
func (f *Function) IsReady() bool { return Readiness(f).IsTrue() }

// CanAnswer reports whether calls get an answer. New code that fails leaves a Function not Ready, though the old code answers.
func (f *Function) CanAnswer() bool {
	return f.Status.GetCondition(FunctionConditionServing).IsTrue() && f.Status.GetCondition(FunctionConditionServiceReady).IsTrue()
}

// PropagateEnvironmentStatus lifts the Environment's readiness.
func (s *FunctionStatus) PropagateEnvironmentStatus(env *Environment) {
	propagateReadiness(functionConditions.Manage(s), FunctionConditionEnvironmentReady, env)
}

// MarkEnvironmentReady records that the function needs nothing more of an Environment.
func (s *FunctionStatus) MarkEnvironmentReady() {
	functionConditions.Manage(s).MarkTrue(FunctionConditionEnvironmentReady)
}

// MarkEnvironmentFailed records why the Environment cannot be used.
func (s *FunctionStatus) MarkEnvironmentFailed(reason, message string) {
	functionConditions.Manage(s).MarkFalse(FunctionConditionEnvironmentReady, reason, "%s", message)
}

// PropagateServiceStatus lifts the ServerlessService's readiness and URL.
func (s *FunctionStatus) PropagateServiceStatus(service *ServerlessService) {
	s.URL = service.Status.URL
	propagateReadiness(functionConditions.Manage(s), FunctionConditionServiceReady, service)
}

// MarkServiceFailed records why the function has no ServerlessService.
func (s *FunctionStatus) MarkServiceFailed(reason, message string) {
	s.URL = nil
	functionConditions.Manage(s).MarkFalse(FunctionConditionServiceReady, reason, "%s", message)
}

// MarkVersionReady records that the latest version is what answers.
func (s *FunctionStatus) MarkVersionReady() {
	functionConditions.Manage(s).MarkTrue(FunctionConditionVersionReady)
}

// MarkVersionPending records what the latest version waits for.
func (s *FunctionStatus) MarkVersionPending(reason, message string) {
	functionConditions.Manage(s).MarkUnknown(FunctionConditionVersionReady, reason, "%s", message)
}

// MarkVersionFailed records why the latest version cannot answer.
func (s *FunctionStatus) MarkVersionFailed(reason, message string) {
	functionConditions.Manage(s).MarkFalse(FunctionConditionVersionReady, reason, "%s", message)
}

// MarkRolloutReady records that no revision is waiting for a larger share of the calls.
func (s *FunctionStatus) MarkRolloutReady() {
	functionConditions.Manage(s).MarkTrue(FunctionConditionRolloutReady)
}

// MarkRolloutPending records what a gradual release waits for.
func (s *FunctionStatus) MarkRolloutPending(reason, message string) {
	functionConditions.Manage(s).MarkUnknown(FunctionConditionRolloutReady, reason, "%s", message)
}

// MarkRolloutFailed records why the candidate gets no calls.
func (s *FunctionStatus) MarkRolloutFailed(reason, message string) {
	functionConditions.Manage(s).MarkFalse(FunctionConditionRolloutReady, reason, "%s", message)
}

// MarkServing records the revision that answers.
func (s *FunctionStatus) MarkServing(revision string) {
	s.ServingRevision = revision
	functionConditions.Manage(s).MarkTrue(FunctionConditionServing)
}

// MarkNotServing records that no revision answers.
func (s *FunctionStatus) MarkNotServing() {
	s.ServingRevision = ""
	functionConditions.Manage(s).MarkFalse(FunctionConditionServing, ReasonNoRevision, "no revision can answer; Ready says why")
}
