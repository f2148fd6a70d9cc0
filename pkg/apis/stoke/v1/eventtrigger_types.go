package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	"knative.dev/pkg/kmeta"
)

// +genclient
// +genreconciler
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:shortName=stevent,categories=stoke
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.status.source`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.target.name`
// +kubebuilder:printcolumn:name="Suspend",type=boolean,JSONPath=`.spec.suspend`
// +kubebuilder:printcolumn:name="Lag",type=integer,JSONPath=`.status.lag`
// +kubebuilder:printcolumn:name="Last Delivery",type=date,JSONPath=`.status.lastDeliveryTime`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`

// EventTrigger calls a Function or ServerlessService with each message of a broker, or with each change
// of Kubernetes objects. No message is acknowledged until it has succeeded or is a dead letter.
type EventTrigger struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the user asks for.
	Spec EventTriggerSpec `json:"spec"`

	// Status is what Stoke has observed.
	// +optional
	Status EventTriggerStatus `json:"status,omitzero"`
}

var (
	_ apis.Defaultable   = (*EventTrigger)(nil)
	_ apis.Validatable   = (*EventTrigger)(nil)
	_ duckv1.KRShaped    = (*EventTrigger)(nil)
	_ kmeta.OwnerRefable = (*EventTrigger)(nil)
)

// EventTriggerSpec says where events come from, and how they are delivered.
type EventTriggerSpec struct {
	// Target is what is called.
	Target Target `json:"target"`

	// Path is that of each POST, and may have a query. The default is /.
	// +optional
	Path string `json:"path,omitempty"`

	// Headers are added to each request, in place of any of the message's with the same name. Content-Type
	// is one that may be set.
	// +optional
	Headers map[string]string `json:"headers,omitempty"`

	// Source is where the events come from.
	Source EventSource `json:"source"`

	// ServiceAccountName gives a watch its rights, and SQS its cloud identity. The default is the
	// namespace's account "default".
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// Filter is a CEL expression over data, body, key, headers and ce. An event for which it is false is
	// acknowledged with no call, and one for which it fails becomes a dead letter.
	// +optional
	Filter string `json:"filter,omitempty"`

	// Ordering is Key, the default, which delivers the events of one key in order and different keys side
	// by side, or None.
	// +optional
	Ordering Ordering `json:"ordering,omitempty"`

	// MaxInFlight is how many calls may run at once. The default is 100.
	// +optional
	MaxInFlight *int32 `json:"maxInFlight,omitempty"`

	// Batch puts several events in one call.
	// +optional
	Batch BatchSpec `json:"batch,omitzero"`

	// Retry says when an event that has failed is delivered again.
	// +optional
	Retry RetrySpec `json:"retry,omitzero"`

	// Reply is where the body of each successful reply is published. By default it is dropped.
	// +optional
	Reply Destination `json:"reply,omitzero"`

	// DeadLetter is where an event goes that has failed for good. By default that is the store.
	// +optional
	DeadLetter Destination `json:"deadLetter,omitzero"`

	// Suspend delivers no more events. They wait in the source.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// Ordering says which events wait for each other.
// +kubebuilder:validation:Enum=Key;None
type Ordering string

// The orderings.
const (
	OrderingKey  Ordering = "Key"
	OrderingNone Ordering = "None"
)

// BatchSpec says how events are gathered into one call.
type BatchSpec struct {
	// Size is the most events in a call. The default is 1. With more, every call has CloudEvents' JSON batch
	// format.
	// +optional
	Size *int32 `json:"size,omitempty"`

	// Window is how long an event waits for its batch to fill. The default is 0s.
	// +optional
	Window Duration `json:"window,omitempty"`
}

// Destination is a place in the source's own broker.
type Destination struct {
	// Topic is a Kafka topic, a NATS subject, a Redis stream or list, or the name of a RabbitMQ or SQS queue.
	// +optional
	Topic string `json:"topic,omitempty"`
}

// EventTriggerStatus says how far the deliveries have got. Its figures are up to 10 seconds old.
type EventTriggerStatus struct {
	duckv1.Status `json:",inline"`

	// Source is the kind of source, and what is read from it.
	// +optional
	Source string `json:"source,omitempty"`

	// StartTime is when the trigger began to name its present source. "start: Latest" counts from then.
	// +optional
	StartTime *metav1.MicroTime `json:"startTime,omitempty"`

	// SourceDigest identifies the source that startTime is for.
	// +optional
	SourceDigest string `json:"sourceDigest,omitempty"`

	// Lag is how many messages have not been acknowledged. It is absent while the source cannot be asked.
	// +optional
	Lag *int64 `json:"lag,omitempty"`

	// LastDeliveryTime is when an event last succeeded.
	// +optional
	LastDeliveryTime *metav1.Time `json:"lastDeliveryTime,omitempty"`

	// LastDeadLetter is the last event that failed for good.
	// +optional
	LastDeadLetter *DeadLetter `json:"lastDeadLetter,omitempty"`
}

// DeadLetter describes an event that has failed for good.
type DeadLetter struct {
	// Time is when it was set aside.
	Time metav1.Time `json:"time"`

	// Message says why.
	Message string `json:"message"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// EventTriggerList is a list of EventTriggers.
type EventTriggerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []EventTrigger `json:"items"`
}
