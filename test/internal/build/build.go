// Package build makes the smallest valid objects. Callers set further fields on the result.
package build

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Environment is named after its runtime.
func Environment(runtime v1.Runtime, poolSize int32) *v1.Environment {
	return &v1.Environment{
		ObjectMeta: metav1.ObjectMeta{Name: string(runtime)},
		Spec:       v1.EnvironmentSpec{Runtime: runtime, PoolSize: &poolSize},
	}
}

// Function runs in the Environment that is named after the runtime.
func Function(name string, runtime v1.Runtime, source v1.Source) *v1.Function {
	return &v1.Function{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.FunctionSpec{Environment: string(runtime), Source: source},
	}
}

// Node is a Function whose index.js is the code.
func Node(name, code string) *v1.Function { return Function(name, v1.RuntimeNode, IndexJS(code)) }

// Python is a Function whose main.py is the code.
func Python(name, code string) *v1.Function {
	return Function(name, v1.RuntimePython, v1.Source{Inline: map[string]string{"main.py": code}})
}

// BriefTimeout is for an image or an executable, whose pod stays that long after its last call.
const BriefTimeout v1.Duration = "10s"

// Container is a Function that runs an image.
func Container(name, image string) *v1.Function {
	return &v1.Function{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.FunctionSpec{ContainerSpec: v1.ContainerSpec{Image: image}, TrafficSpec: v1.TrafficSpec{Timeout: BriefTimeout}},
	}
}

// Sleeper is a ServerlessService for a workload of the API group apps.
func Sleeper(name, kind, workload string, idleTimeout v1.Duration) *v1.ServerlessService {
	return &v1.ServerlessService{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.ServerlessServiceSpec{
			ScaleTargetRef: &v1.ScaleTargetRef{APIVersion: "apps/v1", Kind: kind, Name: workload},
			TrafficSpec:    v1.TrafficSpec{Scaling: v1.Scaling{IdleTimeout: idleTimeout}},
		},
	}
}

// Cold keeps a Function from starting a pod before its first call.
func Cold(fn *v1.Function) *v1.Function {
	fn.Spec.Scaling.InitialPods = new(int32(0))
	return fn
}

// IndexJS is an inline source of one Node.js file.
func IndexJS(code string) v1.Source { return v1.Source{Inline: map[string]string{"index.js": code}} }

// FromConfigMap is a source that a ConfigMap holds.
func FromConfigMap(name string) v1.Source {
	return v1.Source{ConfigMap: &corev1.LocalObjectReference{Name: name}}
}

// Trigger is an HTTPTrigger.
func Trigger(name string, spec v1.HTTPTriggerSpec) *v1.HTTPTrigger {
	return &v1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

// To sends all of a trigger's requests to one Function.
func To(function string) []v1.WeightedTarget {
	return []v1.WeightedTarget{{Target: v1.Target{Name: function}}}
}

// Share is a Function's part of a trigger's requests.
func Share(function string, weight int32) v1.WeightedTarget {
	return v1.WeightedTarget{Target: v1.Target{Name: function}, Weight: &weight}
}

// EverySecond is a schedule.
const EverySecond = "* * * * * *"

// TimeTrigger calls a Function.
func TimeTrigger(name, function, schedule string) *v1.TimeTrigger {
	return &v1.TimeTrigger{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.TimeTriggerSpec{Target: v1.Target{Name: function}, Schedule: schedule}}
}

// EventTrigger calls a Function.
func EventTrigger(name, function string, source v1.EventSource) *v1.EventTrigger {
	return &v1.EventTrigger{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.EventTriggerSpec{Target: v1.Target{Name: function}, Source: source}}
}

// ConfigMap holds text.
func ConfigMap(name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
}

// Secret holds text.
func Secret(name string, data map[string]string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
}
