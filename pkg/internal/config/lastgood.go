package config

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/configmap"

	"stoke.dev/stoke/pkg/apis/stoke"
)

// LastGoodKey is the annotation in which a ConfigMap keeps its last values that passed Check. A process that starts while
// the ConfigMap is invalid uses those values.
const LastGoodKey = stoke.GroupName + "/last-good"

// Check validates one of the ConfigMaps that Names lists. Its error names the keys that are wrong.
func Check(cm *corev1.ConfigMap) error {
	_, err := Default().With(cm)
	return err
}

// Record returns the value of LastGoodKey for a ConfigMap's current values.
func Record(cm *corev1.ConfigMap) (string, error) {
	values := map[string]string{}
	maps.Copy(values, cm.Data)
	delete(values, configmap.ExampleKey)
	encoded, err := json.Marshal(values)
	return string(encoded), err
}

// lastGood returns cm with its recorded values, or with none if it has no readable record.
func lastGood(cm *corev1.ConfigMap) *corev1.ConfigMap {
	recorded := &corev1.ConfigMap{ObjectMeta: cm.ObjectMeta}
	if err := json.Unmarshal([]byte(cm.Annotations[LastGoodKey]), &recorded.Data); err != nil {
		recorded.Data = nil
	}
	return recorded
}
