package version

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

// maxPodFieldBytes is the size assumed for a pod's field. It is enough for any name, label or list of addresses.
const maxPodFieldBytes = 256

// variable is an environment variable, resolved as far as possible before the pod is known. Only one of Value, Template
// and PodField is set.
type variable struct {
	Name     string
	Value    []byte
	Template string
	PodField string
}

// variables lists envFrom and then env, as the kubelet does, so that later ones win.
func (r *resolver) variables(ctx context.Context, spec *v1.FunctionSpec) (vars []variable, _ error) {
	for _, from := range spec.EnvFrom {
		var src source
		if ref := from.SecretRef; ref != nil {
			src = source{references.Secret, ref.Name, ptr.Deref(ref.Optional, false)}
		} else if ref := from.ConfigMapRef; ref != nil {
			src = source{references.ConfigMap, ref.Name, ptr.Deref(ref.Optional, false)}
		}
		content, err := read(ctx, r.reader, src.kind, src.name, src.optional)
		if err != nil {
			return nil, err
		}
		r.dependOn(src.kind, src.name, content)
		for _, key := range slices.Sorted(maps.Keys(content)) {
			name := from.Prefix + key
			if err := r.use(src, name, content[key]); err != nil {
				return nil, err
			}
			// A binary value is skipped, not rejected: a Secret may hold a key store for mounting beside its password.
			if isText(content[key]) {
				vars = append(vars, variable{Name: name, Value: content[key]})
			}
		}
	}
	for _, env := range spec.Env {
		resolved, err := r.variable(ctx, &env)
		if err != nil {
			return nil, err
		}
		vars = append(vars, resolved...)
	}
	return vars, r.spendOnExpansion(vars)
}

// spendOnExpansion charges the budget for the largest size that environ could expand the variables to for any pod. It
// works with sizes only, and does not build the values.
func (r *resolver) spendOnExpansion(vars []variable) error {
	sizes := make(map[string]int, len(vars))
	for _, v := range vars {
		size := 0
		literal := expand(v.Template, func(name string) (string, bool) {
			referred, ok := sizes[name]
			size += referred
			return "", ok
		})
		size += len(literal)
		if strings.HasPrefix(v.PodField, "metadata.annotations") {
			size = apivalidation.TotalAnnotationSizeLimitB
		} else if v.PodField != "" {
			size = maxPodFieldBytes
		}
		if sizes[v.Name] = size + len(v.Value); size > 0 {
			if err := r.budget.spend(size, "variable", v.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

type source struct {
	kind     references.Kind
	name     string
	optional bool
}

func (s source) lacks(key string) error {
	return &problem.Error{Reason: v1.ReasonKeyMissing, Message: fmt.Sprintf("%s %q has no key %q", s.kind, s.name, key)}
}

// variable returns nothing for an optional key that is missing.
func (r *resolver) variable(ctx context.Context, env *corev1.EnvVar) ([]variable, error) {
	var src source
	var key string
	switch from := env.ValueFrom; {
	case from == nil:
		return []variable{{Name: env.Name, Template: env.Value}}, nil
	case from.FieldRef != nil:
		return []variable{{Name: env.Name, PodField: from.FieldRef.FieldPath}}, nil
	case from.SecretKeyRef != nil:
		src, key = source{references.Secret, from.SecretKeyRef.Name, ptr.Deref(from.SecretKeyRef.Optional, false)}, from.SecretKeyRef.Key
	case from.ConfigMapKeyRef != nil:
		src, key = source{references.ConfigMap, from.ConfigMapKeyRef.Name, ptr.Deref(from.ConfigMapKeyRef.Optional, false)}, from.ConfigMapKeyRef.Key
	default:
		// Only a Deployment's pods have any other source, and the kubelet resolves it.
		return nil, nil
	}

	content, err := read(ctx, r.reader, src.kind, src.name, src.optional)
	value, exists := content[key]
	r.dependOn(src.kind, src.name, nil)
	switch {
	case err != nil || !exists && src.optional:
		return nil, err
	case !exists:
		return nil, src.lacks(key)
	case !isText(value):
		return nil, &problem.Error{Reason: v1.ReasonKeyNotText, Message: fmt.Sprintf("key %q of %s %q is not UTF-8 text, so it can only be a file", key, src.kind, src.name)}
	}
	r.dependOn(src.kind, src.name, references.Content{key: value})
	return []variable{{Name: env.Name, Value: value}}, r.use(src, env.Name, value)
}

func isText(value []byte) bool { return utf8.Valid(value) && !bytes.Contains(value, []byte{0}) }

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// environ resolves the variables for one pod: it fills in the pod's fields, and expands $(NAME).
func environ(vars []variable, pod *corev1.Pod) map[string]string {
	env := make(map[string]string, len(vars))
	for _, v := range vars {
		switch {
		case v.PodField != "":
			env[v.Name] = podField(pod, v.PodField)
		case v.Template != "":
			env[v.Name] = expand(v.Template, func(name string) (string, bool) { value, ok := env[name]; return value, ok })
		default:
			env[v.Name] = string(v.Value)
		}
	}
	return env
}

// expand follows Kubernetes: $(NAME) is an earlier variable, or stays as it is, and $$ is $.
func expand(template string, lookUp func(name string) (string, bool)) string {
	// The regular expression is applied only up to the last ")". After that, each "$(" would cause a scan to the end of
	// the text, which takes quadratic time.
	end := strings.LastIndexByte(template, ')') + 1
	return reference.ReplaceAllStringFunc(template[:end], func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := lookUp(match[2 : len(match)-1]); ok {
			return value
		}
		return match
	}) + strings.ReplaceAll(template[end:], "$$", "$")
}

func podField(pod *corev1.Pod, field string) string {
	field, key, _ := strings.Cut(strings.TrimSuffix(field, "']"), "['")
	var podIPs, hostIPs []string
	for _, address := range pod.Status.PodIPs {
		podIPs = append(podIPs, address.IP)
	}
	for _, address := range pod.Status.HostIPs {
		hostIPs = append(hostIPs, address.IP)
	}
	return map[string]string{
		"metadata.name":           pod.Name,
		"metadata.namespace":      pod.Namespace,
		"metadata.uid":            string(pod.UID),
		"metadata.labels":         pod.Labels[key],
		"metadata.annotations":    pod.Annotations[key],
		"spec.nodeName":           pod.Spec.NodeName,
		"spec.serviceAccountName": pod.Spec.ServiceAccountName,
		"status.hostIP":           pod.Status.HostIP,
		"status.hostIPs":          strings.Join(hostIPs, ","),
		"status.podIP":            pod.Status.PodIP,
		"status.podIPs":           strings.Join(podIPs, ","),
	}[field]
}
