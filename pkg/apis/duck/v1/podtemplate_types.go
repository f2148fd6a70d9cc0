package v1

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
)

// PodTemplate is the part of a workload's pod template by which a NetworkPolicy knows its pods.
type PodTemplate struct {
	Metadata PodTemplateMetadata `json:"metadata,omitzero"`
	Spec     PodTemplateSpec     `json:"spec,omitzero"`
}

// PodTemplateMetadata is the part of a pod's metadata that Stoke reads.
type PodTemplateMetadata struct {
	Labels map[string]string `json:"labels,omitempty"`
}

// PodTemplateSpec is the part of a pod's spec that Stoke reads.
type PodTemplateSpec struct {
	Containers []Container `json:"containers,omitempty"`
}

// Container is the part of a container that Stoke reads.
type Container struct {
	Ports []corev1.ContainerPort `json:"ports,omitempty"`
}

// UnmarshalJSON keeps what fits, because one object of another shape would otherwise stop the informer of its whole kind.
func (t *PodTemplate) UnmarshalJSON(data []byte) error {
	type plain PodTemplate
	_ = json.Unmarshal(data, (*plain)(t))
	return nil
}
