package v1

import (
	"context"
	"math"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/pkg/apis"
)

const maxHosts = 100

var (
	modes      = []Mode{ModeProxy, ModeServe}
	apiVersion = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+$`)
)

// Validate implements apis.Validatable.
func (s *ServerlessService) Validate(ctx context.Context) *apis.FieldError {
	return validateObject(ctx, s, func() *apis.FieldError {
		if s.belongsToFunction() {
			return s.Spec.validate()
		}
		return s.Spec.validate().Also(validateUnset("only a Function has this", map[string]any{
			"fission":                  s.Spec.Fission,
			"split":                    s.Spec.Split,
			"podProfile":               s.Spec.PodProfile,
			"scaling.initialPods":      s.Spec.Scaling.InitialPods,
			"scaling.targetCPUPercent": s.Spec.Scaling.TargetCPUPercent,
		}))
	})
}

func (s *ServerlessService) belongsToFunction() bool {
	owner := metav1.GetControllerOfNoCopy(s)
	return owner != nil && owner.APIVersion == SchemeGroupVersion.String() && owner.Kind == "Function"
}

func (s *ServerlessServiceSpec) validate() (errs *apis.FieldError) {
	if len(s.Selector) == 0 && s.ScaleTargetRef == nil {
		errs = apis.ErrMissingOneOf("scaleTargetRef", "selector")
	}
	if s.Mode == ModeServe && s.Scaling.MaxRequestsPerPod > 0 {
		errs = errs.Also(apis.ErrInvalidValue(s.Mode, "mode", "only gateways can hold to scaling.maxRequestsPerPod"))
	}
	if s.Mode == ModeServe && s.Async != nil {
		errs = errs.Also(apis.ErrInvalidValue(s.Mode, "mode", "only gateways can take async calls"))
	}
	return errs.Also(
		s.ScaleTargetRef.validate().ViaField("scaleTargetRef"),
		validateEach("hosts", s.Hosts, maxHosts, func(host *string) *apis.FieldError {
			return validateWith(validation.IsDNS1123Subdomain, apis.CurrentField, *host)
		}),
		validateLabels(s.Selector).ViaField("selector"),
		validatePort("targetPort", s.TargetPort),
		validateOneOf("mode", s.Mode, modes...),
		s.TrafficSpec.validate(),
	)
}

func (r *ScaleTargetRef) validate() *apis.FieldError {
	if r == nil {
		return nil
	}
	errs := validateObjectName("name", r.Name)
	if !apiVersion.MatchString(r.APIVersion) {
		errs = errs.Also(apis.ErrInvalidValue(r.APIVersion, "apiVersion", "expected a group and version, such as apps/v1"))
	}
	return errs
}

func validatePort(field string, port intstr.IntOrString) *apis.FieldError {
	if port.Type == intstr.String {
		return validateWith(validation.IsValidPortName, field, port.StrVal)
	}
	return validateRange(field, &port.IntVal, 1, math.MaxUint16)
}
