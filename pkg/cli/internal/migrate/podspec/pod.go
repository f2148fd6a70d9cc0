// Package podspec converts the Kubernetes pods and containers that both platforms embed.
package podspec

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
)

// Settings converts a PodSpec, apart from its containers. It also takes the pod-level settings from the given containers,
// which are those that become the function's container.
func Settings(pod *input.Field, containers ...*input.Field) v1.PodSettings {
	settings := v1.PodSettings{
		NodeSelector:              input.Decode[map[string]string](pod.Get("nodeSelector")),
		Affinity:                  input.Decode[*corev1.Affinity](pod.Get("affinity")),
		Tolerations:               input.Decode[[]corev1.Toleration](pod.Get("tolerations")),
		TopologySpreadConstraints: input.Decode[[]corev1.TopologySpreadConstraint](pod.Get("topologySpreadConstraints")),
		PriorityClassName:         pod.Get("priorityClassName").Text(),
		ServiceAccountName:        serviceAccount(pod),
	}
	if class := pod.Get("runtimeClassName").Text(); class != "" {
		settings.RuntimeClassName = &class
	}
	for _, secret := range pod.Get("imagePullSecrets").Items() {
		settings.ImagePullSecrets = append(settings.ImagePullSecrets, corev1.LocalObjectReference{Name: secret.Get("name").Text()})
	}
	pod.Get("enableServiceLinks").LoseIfSet("Stoke's pods get no variables for Services; use the Services' DNS names")
	pod.Get("initContainers").LoseIfSet("Stoke's pods have no init containers of yours; do their work when the function starts")
	for _, key := range []string{"hostNetwork", "hostPID", "hostIPC"} {
		pod.Get(key).LoseIfSet("Stoke's pods have no access to the host; do without it")
	}

	settings.FSGroup = id(pod.Get("securityContext", "fsGroup"))
	addSecurity(&settings, pod.Get("securityContext"))
	for _, container := range containers {
		addSecurity(&settings, container.Get("securityContext"))
	}
	addVolumes(&settings, pod, containers)
	return settings
}

// serviceAccount returns the account whose token the pod should get. Stoke mounts a token only if an account is named.
func serviceAccount(pod *input.Field) string {
	name := cmp.Or(pod.Get("serviceAccountName").Text(), pod.Get("serviceAccount").Text())
	token := pod.Get("automountServiceAccountToken")
	if token.Bool() {
		return cmp.Or(name, "default")
	}
	if token.Exists() && name != "" {
		token.Lose("a pod that names an account gets its token; remove pod.serviceAccountName if it must not")
	}
	return name
}

// addSecurity copies the user and group IDs from a security context, and ignores the settings that every Stoke pod has
// anyway.
func addSecurity(settings *v1.PodSettings, context *input.Field) {
	const unprivileged = "Stoke's pods have no privileges and no capabilities; do without them"
	settings.RunAsUser = cmp.Or(id(context.Get("runAsUser")), settings.RunAsUser)
	settings.RunAsGroup = cmp.Or(id(context.Get("runAsGroup")), settings.RunAsGroup)
	context.Get("runAsNonRoot").Ignore()
	context.Get("capabilities", "drop").Ignore()
	context.Get("capabilities", "add").LoseIfSet(unprivileged)
	context.Get("privileged").LoseIfSet(unprivileged)
	context.Get("allowPrivilegeEscalation").LoseIfSet(unprivileged)
	context.Get("readOnlyRootFilesystem").LoseIfSet("the function's root file system is writable; do without this")
	if profile := context.Get("seccompProfile"); profile.Exists() && !strings.EqualFold(profile.Get("type").Text(), string(corev1.SeccompProfileTypeRuntimeDefault)) {
		profile.Lose("Stoke's pods have the profile RuntimeDefault; check that the function runs under it")
	}
}

// id returns a user or group ID, or nil if the field is missing. An explicit 0 is root.
func id(field *input.Field) *int64 {
	if field.Text() == "" {
		return nil
	}
	return new(int64(field.Int()))
}
