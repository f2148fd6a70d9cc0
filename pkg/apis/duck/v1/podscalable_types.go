package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"knative.dev/pkg/apis"
	"knative.dev/pkg/apis/duck/ducktypes"
)

// +genduck
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// PodScalable is a workload that a ServerlessService can scale: one with these fields and a /scale
// subresource, such as a Deployment or a StatefulSet.
type PodScalable struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   PodScalableSpec   `json:"spec"`
	Status PodScalableStatus `json:"status"`
}

// PodScalableSpec is the part of a workload's spec that Stoke reads.
type PodScalableSpec struct {
	Replicas *int32 `json:"replicas,omitempty"`

	// Selector should be a metav1.LabelSelector. It is kept raw because one object of another shape
	// would otherwise stop the informer of its whole kind.
	Selector runtime.RawExtension `json:"selector,omitzero"`

	Template PodTemplate `json:"template,omitzero"`
}

// PodScalableStatus is the part of a workload's status that Stoke reads.
type PodScalableStatus struct {
	ReadyReplicas int32 `json:"readyReplicas,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// PodScalableList is a list of PodScalables.
type PodScalableList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []PodScalable `json:"items"`
}

var (
	_ ducktypes.Implementable = (*PodScalable)(nil)
	_ ducktypes.Populatable   = (*PodScalable)(nil)
	_ apis.Listable           = (*PodScalable)(nil)
)

// GetFullType implements ducktypes.Implementable.
func (*PodScalable) GetFullType() ducktypes.Populatable { return &PodScalable{} }

// GetListType implements apis.Listable.
func (*PodScalable) GetListType() runtime.Object { return &PodScalableList{} }

// Populate implements ducktypes.Populatable.
func (p *PodScalable) Populate() {
	p.Spec = PodScalableSpec{Replicas: new(int32(2)), Selector: runtime.RawExtension{Raw: []byte(`{"matchLabels":{"app":"wiki"}}`)}}
	p.Spec.Template.Metadata.Labels = map[string]string{"app": "wiki"}
	p.Spec.Template.Spec.Containers = []Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}}
	p.Status = PodScalableStatus{ReadyReplicas: 1}
}
