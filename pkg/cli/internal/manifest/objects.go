// Package manifest builds the objects of a deploy from what the user typed. It needs no cluster.
package manifest

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/kmeta"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// CodeConfigMap returns a ConfigMap with the files, named after its content. The ConfigMap therefore never changes, and one
// write to the Function switches the code and the spec together.
func CodeConfigMap(function string, files map[string][]byte) *corev1.ConfigMap {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		digest.Write(fmt.Appendf(nil, "%q %x\n", name, sha256.Sum256(files[name])))
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-code-%x", function, digest.Sum(nil)[:5])},
		Immutable:  new(true),
		BinaryData: files,
	}
}

// Environment returns an Environment that sets only the runtime, and leaves the rest to the cluster's defaults.
func Environment(name string, runtime v1.Runtime) *v1.Environment {
	return &v1.Environment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.EnvironmentSpec{Runtime: runtime}}
}

// HTTPTriggers returns an HTTPTrigger for each route, with the function as its target.
func HTTPTriggers(function string, routes []v1.HTTPTriggerSpec) (triggers []*v1.HTTPTrigger) {
	for i, route := range routes {
		trigger := &v1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Name: RouteName(function, i)}, Spec: route}
		trigger.Spec.Targets = []v1.WeightedTarget{{Target: v1.Target{Name: function}}}
		triggers = append(triggers, trigger)
	}
	return triggers
}

// RouteName returns the name of the HTTPTrigger for a function's route number i, counting from 0.
func RouteName(function string, i int) string {
	if i == 0 {
		return function
	}
	return kmeta.ChildName(function, fmt.Sprint("-route-", i+1))
}

// TimeTrigger returns a TimeTrigger that calls the function on a schedule.
func TimeTrigger(function, schedule, timeZone string) *v1.TimeTrigger {
	return &v1.TimeTrigger{
		ObjectMeta: metav1.ObjectMeta{Name: function},
		Spec:       v1.TimeTriggerSpec{Target: v1.Target{Name: function}, Schedule: schedule, TimeZone: timeZone},
	}
}
