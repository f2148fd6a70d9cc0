package v1

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/pkg/apis"

	"stoke.dev/stoke/pkg/apis/stoke"
)

const (
	maxVolumes           = 100
	reservedVolumePrefix = "stoke-"

	rootUser    = 0
	nonRootUser = 1
)

func (p *PodSettings) validate(lowestUser int64) *apis.FieldError {
	volumes, dirs := sets.New[string](), sets.New[string]()
	return validateLabels(p.Labels).ViaField("labels").Also(
		validateUnreservedKeys(p.Labels).ViaField("labels"),
		validateUnreservedKeys(p.Annotations).ViaField("annotations"),
		validateLabels(p.NodeSelector).ViaField("nodeSelector"),
		validatePriorityClass(p.PriorityClassName),
		validateRange("runAsUser", p.RunAsUser, lowestUser, math.MaxInt32),
		validateRange("runAsGroup", p.RunAsGroup, 0, math.MaxInt32),
		validateRange("fsGroup", p.FSGroup, 0, math.MaxInt32),
		validateEach("volumes", p.Volumes, maxVolumes, func(v *Volume) *apis.FieldError {
			if volumes.Has(v.Name) {
				return apis.ErrInvalidValue(v.Name, "name", "another volume has this name")
			}
			volumes.Insert(v.Name)
			if v.Projected != nil && p.ServiceAccountName == "" &&
				slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.ServiceAccountToken != nil }) {
				return apis.ErrGeneric("a serviceAccountToken needs serviceAccountName", "projected")
			}
			return v.validate()
		}),
		validateEach("volumeMounts", p.VolumeMounts, maxVolumes, func(m *corev1.VolumeMount) *apis.FieldError {
			if dirs.Has(path.Clean(m.MountPath)) {
				return apis.ErrInvalidValue(m.MountPath, "mountPath", "another volume is mounted there")
			}
			dirs.Insert(path.Clean(m.MountPath))
			return validateVolumeMount(m, volumes)
		}),
	)
}

// validatePriorityClass refuses Stoke's own class, and Kubernetes' two, whose pods could preempt the gateways.
func validatePriorityClass(name string) *apis.FieldError {
	if name == "stoke-system" || strings.HasPrefix(name, "system-") {
		return apis.ErrInvalidValue(name, "priorityClassName", "this class is kept for the pods that functions depend on")
	}
	return nil
}

func validateLabels(labels map[string]string) (errs *apis.FieldError) {
	for key, value := range labels {
		errs = errs.Also(validateWith(validation.IsQualifiedName, apis.CurrentField, key).ViaKey(key))
		if value != "" {
			errs = errs.Also(validateWith(validation.IsValidLabelValue, apis.CurrentField, value).ViaKey(key))
		}
	}
	return errs
}

func validateUnreservedKeys(entries map[string]string) (errs *apis.FieldError) {
	for key := range entries {
		// The AppArmor annotations are the one way left to ask for privilege in a pod's metadata.
		if strings.HasPrefix(key, stoke.GroupName+"/") || strings.HasPrefix(key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix) {
			errs = errs.Also(apis.ErrInvalidKeyName(key, apis.CurrentField, "this prefix is reserved"))
		}
	}
	return errs
}

func (v *Volume) validate() *apis.FieldError {
	if strings.HasPrefix(v.Name, reservedVolumePrefix) {
		return apis.ErrInvalidValue(v.Name, "name", "the prefix "+reservedVolumePrefix+" is reserved")
	}
	return validateWith(validation.IsDNS1123Label, "name", v.Name).Also(validateExactlyOne(map[string]bool{
		"emptyDir":              v.EmptyDir != nil,
		"configMap":             v.ConfigMap != nil,
		"secret":                v.Secret != nil,
		"projected":             v.Projected != nil,
		"downwardAPI":           v.DownwardAPI != nil,
		"persistentVolumeClaim": v.PersistentVolumeClaim != nil,
		"csi":                   v.CSI != nil,
	}))
}

func validateVolumeMount(m *corev1.VolumeMount, volumes sets.Set[string]) (errs *apis.FieldError) {
	if !volumes.Has(m.Name) {
		errs = apis.ErrInvalidValue(m.Name, "name", "no volume has this name")
	}
	if m.MountPropagation != nil {
		errs = errs.Also(apis.ErrDisallowedFields("mountPropagation"))
	}
	return errs.Also(validateMountPath(m.MountPath, stoke.CodeDir, stoke.SecretsDir, stoke.ConfigsDir, stoke.RuntimeDir))
}

func validateMountPath(dir string, reserved ...string) *apis.FieldError {
	if !path.IsAbs(dir) {
		return apis.ErrInvalidValue(dir, "mountPath", "expected an absolute path")
	}
	for _, other := range reserved {
		if isWithin(dir, other) || isWithin(other, dir) {
			return apis.ErrInvalidValue(dir, "mountPath", "overlaps "+other)
		}
	}
	return nil
}

func validateResources(r *corev1.ResourceRequirements) (errs *apis.FieldError) {
	if len(r.Claims) > 0 {
		errs = apis.ErrDisallowedFields("claims")
	}
	for field, list := range map[string]corev1.ResourceList{"requests": r.Requests, "limits": r.Limits} {
		for name, quantity := range list {
			if quantity.Sign() < 0 {
				errs = errs.Also(apis.ErrInvalidValue(quantity.String(), string(name), "cannot be negative").ViaField(field))
			}
		}
	}
	for name, request := range r.Requests {
		if limit, ok := r.Limits[name]; ok && request.Cmp(limit) > 0 {
			detail := fmt.Sprintf("more than the limit, which is %s", &limit)
			errs = errs.Also(apis.ErrInvalidValue(request.String(), string(name), detail).ViaField("requests"))
		}
	}
	return errs
}
