package podspec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/migrate/output"
)

const defaultPort = 8080

// NoSidecars is the message for a container other than the function's.
const NoSidecars = "a Function has one container; run this one by itself, or keep the pod as a Deployment behind a ServerlessService"

// Function converts a PodSpec into a Function of the container executor. The container with a port is the one that serves.
func Function(out *output.Set, pod *input.Field) v1.FunctionSpec {
	containers := pod.Get("containers").Items()
	if len(containers) == 0 {
		pod.Get("containers").Skip("has no container; add one with the image")
		return v1.FunctionSpec{}
	}
	container := containers[max(0, slices.IndexFunc(containers, func(c *input.Field) bool { return c.Get("ports").IsSet() }))]
	for _, other := range containers {
		if other != container {
			other.Lose(NoSidecars)
		}
	}

	spec := v1.FunctionSpec{
		ContainerSpec: v1.ContainerSpec{
			Image:   container.Get("image").Text(),
			Command: input.Decode[[]string](container.Get("command")),
			Args:    input.Decode[[]string](container.Get("args")),
		},
		Resources: Resources(container.Get("resources")),
		Pod:       Settings(pod, container),
	}
	AddVariables(&spec, container)
	addPort(&spec, container)
	liftMounts(&spec)
	IgnoreDefaults(container)
	container.Get("workingDir").LoseIfSet("the program starts in the image's own directory; set WORKDIR there")
	if spec.Pod.RunAsUser == nil {
		out.Hint("an image whose user is root, or has a name, does not start until its Function has pod.runAsUser")
	}
	return spec
}

// IgnoreDefaults marks as read the container fields that Stoke sets itself. It reports a field only if that changes the
// behaviour.
func IgnoreDefaults(container *input.Field) {
	for _, key := range []string{"name", "terminationMessagePath", "terminationMessagePolicy"} {
		container.Get(key).Ignore()
	}
	if policy := container.Get("imagePullPolicy"); policy.IsSet() && policy.Text() != string(corev1.PullIfNotPresent) {
		policy.Lose("Stoke follows Kubernetes' default, which pulls only the tag latest every time; name the image by its digest")
	}
}

// AddVariables appends the env and envFrom of a container, or of any other field that has those keys, to the spec.
func AddVariables(spec *v1.FunctionSpec, from *input.Field) {
	for _, variable := range from.Get("env").Items() {
		spec.Env = append(spec.Env, input.Decode[corev1.EnvVar](variable))
	}
	for _, source := range from.Get("envFrom").Items() {
		spec.EnvFrom = append(spec.EnvFrom, input.Decode[corev1.EnvFromSource](source))
	}
}

// Resources converts requests and limits. It omits quantities of 0, which Fission's CLI writes to mean unset.
func Resources(from *input.Field) corev1.ResourceRequirements {
	list := func(key string) (quantities corev1.ResourceList) {
		for name, quantity := range input.Decode[corev1.ResourceList](from.Get(key)) {
			if !quantity.IsZero() {
				quantities = withEntries(quantities, corev1.ResourceList{name: quantity})
			}
		}
		return quantities
	}
	return corev1.ResourceRequirements{Requests: list("requests"), Limits: list("limits")}
}

// Overlay returns a copy of base in which each quantity that is set in top overrides base's.
func Overlay(base, top corev1.ResourceRequirements) corev1.ResourceRequirements {
	base = *base.DeepCopy()
	return corev1.ResourceRequirements{Requests: withEntries(base.Requests, top.Requests), Limits: withEntries(base.Limits, top.Limits)}
}

func withEntries(list, more corev1.ResourceList) corev1.ResourceList {
	if list == nil {
		return more.DeepCopy()
	}
	maps.Copy(list, more)
	return list
}

func addPort(spec *v1.FunctionSpec, container *input.Field) {
	var port corev1.ContainerPort
	for i, field := range container.Get("ports").Items() {
		if i > 0 {
			field.Lose("a Function has one port; serve everything on the first")
			continue
		}
		port = corev1.ContainerPort{Name: field.Get("name").Text(), ContainerPort: field.Get("containerPort").Int()}
		if protocol := field.Get("protocol"); protocol.IsSet() && !strings.EqualFold(protocol.Text(), string(corev1.ProtocolTCP)) {
			protocol.Skip("a Function serves HTTP over TCP; run this as a Deployment")
		}
	}
	if port.ContainerPort != 0 {
		spec.Port = &port.ContainerPort
	}
	if port.Name == string(v1.ProtocolH2C) {
		spec.Protocol = v1.ProtocolH2C
	}
	port.ContainerPort = cmp.Or(port.ContainerPort, defaultPort)
	spec.ReadinessProbe = probe(container.Get("readinessProbe"), port)
	spec.LivenessProbe = probe(container.Get("livenessProbe"), port)
	spec.StartupProbe = probe(container.Get("startupProbe"), port)
}

// probe fills in what Knative lets a probe leave out: the port, or the whole check.
func probe(field *input.Field, port corev1.ContainerPort) *corev1.Probe {
	p := input.Decode[*corev1.Probe](field)
	if p == nil {
		return nil
	}
	resolve := func(target *intstr.IntOrString) {
		if target.IntVal == 0 && (target.StrVal == "" || target.StrVal == port.Name) {
			*target = intstr.FromInt32(port.ContainerPort)
		}
	}
	switch {
	case p.Exec != nil:
	case p.GRPC != nil:
		p.GRPC.Port = cmp.Or(p.GRPC.Port, port.ContainerPort)
	case p.HTTPGet != nil:
		resolve(&p.HTTPGet.Port)
	default:
		p.TCPSocket = cmp.Or(p.TCPSocket, &corev1.TCPSocketAction{})
		resolve(&p.TCPSocket.Port)
	}
	return p
}
