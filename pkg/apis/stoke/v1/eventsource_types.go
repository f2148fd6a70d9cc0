package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EventSource has exactly one of its fields.
type EventSource struct {
	// Kafka reads topics as a consumer group.
	// +optional
	Kafka *KafkaSource `json:"kafka,omitempty"`

	// NATS reads a JetStream stream through a durable consumer.
	// +optional
	NATS *NATSSource `json:"nats,omitempty"`

	// Redis reads a stream as a consumer group, or takes from a list. It works with Valkey too.
	// +optional
	Redis *RedisSource `json:"redis,omitempty"`

	// RabbitMQ consumes a queue.
	// +optional
	RabbitMQ *RabbitMQSource `json:"rabbitmq,omitempty"`

	// SQS receives from an Amazon SQS queue.
	// +optional
	SQS *SQSSource `json:"sqs,omitempty"`

	// Kubernetes watches objects of the trigger's namespace.
	// +optional
	Kubernetes *KubernetesSource `json:"kubernetes,omitempty"`
}

// Start says where a group or a consumer begins that has no position yet.
// +kubebuilder:validation:Enum=Latest;Earliest
type Start string

// The places to start.
const (
	StartLatest   Start = "Latest"
	StartEarliest Start = "Earliest"
)

// SASLMechanism is how Kafka checks a password.
// +kubebuilder:validation:Enum="";PLAIN;SCRAM-SHA-256;SCRAM-SHA-512
type SASLMechanism string

// The mechanisms.
const (
	SASLPlain       SASLMechanism = "PLAIN"
	SASLScramSHA256 SASLMechanism = "SCRAM-SHA-256"
	SASLScramSHA512 SASLMechanism = "SCRAM-SHA-512"
)

// KafkaSource names topics.
type KafkaSource struct {
	// Brokers are each a host and a port. The Secret's key url may have them instead, with commas.
	// +optional
	Brokers []string `json:"brokers,omitempty"`

	// Topics must exist.
	Topics []string `json:"topics"`

	// Group is the consumer group. The default is stoke_<namespace>_<name>.
	// +optional
	Group string `json:"group,omitempty"`

	// Start is Latest, the default, or Earliest. It counts only where the group has no offset.
	// +optional
	Start Start `json:"start,omitempty"`

	// SASL is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. It must be set if the Secret has a password.
	// +optional
	SASL SASLMechanism `json:"sasl,omitempty"`

	// TLS turns on TLS, as a certificate in the Secret also does.
	// +optional
	TLS bool `json:"tls,omitempty"`

	// SecretRef names a Secret with any of username, password, url, ca.crt, tls.crt and tls.key.
	// +optional
	SecretRef *corev1.LocalObjectReference `json:"secretRef,omitempty"`
}

// NATSSource names a stream, subjects, or both.
type NATSSource struct {
	// URL starts with nats:// or tls://, and may list several servers with commas. The Secret may have it
	// instead.
	// +optional
	URL string `json:"url,omitempty"`

	// Stream must exist. The default is the one that holds the first subject.
	// +optional
	Stream string `json:"stream,omitempty"`

	// Subjects may have wildcards. The default is the whole stream.
	// +optional
	Subjects []string `json:"subjects,omitempty"`

	// Consumer is made if it does not exist. The default is stoke_<namespace>_<name>.
	// +optional
	Consumer string `json:"consumer,omitempty"`

	// Start is Latest, the default, or Earliest. It counts only when the consumer is made.
	// +optional
	Start Start `json:"start,omitempty"`

	// SecretRef names a Secret with any of username, password, token, url, ca.crt, tls.crt and tls.key. The
	// token may be the text of a .creds file.
	// +optional
	SecretRef *corev1.LocalObjectReference `json:"secretRef,omitempty"`
}

// RedisSource has either a stream or a list.
type RedisSource struct {
	// Address is a host and a port, or a URL that starts with redis:// or, for TLS, rediss://. The Secret's
	// key url may have it instead.
	// +optional
	Address string `json:"address,omitempty"`

	// Stream is the key of a stream, which is made if it does not exist.
	// +optional
	Stream string `json:"stream,omitempty"`

	// List is the key of a list, whose items are taken from the left.
	// +optional
	List string `json:"list,omitempty"`

	// Group is the consumer group. The default is stoke_<namespace>_<name>, and for a list stoke.
	// +optional
	Group string `json:"group,omitempty"`

	// Start is Latest, the default, or Earliest. It counts only when a stream's group is made.
	// +optional
	Start Start `json:"start,omitempty"`

	// SecretRef names a Secret with any of username, password, url, ca.crt, tls.crt and tls.key.
	// +optional
	SecretRef *corev1.LocalObjectReference `json:"secretRef,omitempty"`
}

// RabbitMQSource names a queue.
type RabbitMQSource struct {
	// URL starts with amqp:// or amqps://, and may end with a virtual host. The Secret may have it instead.
	// +optional
	URL string `json:"url,omitempty"`

	// Queue must exist.
	Queue string `json:"queue"`

	// SecretRef names a Secret with any of username, password, url, ca.crt, tls.crt and tls.key.
	// +optional
	SecretRef *corev1.LocalObjectReference `json:"secretRef,omitempty"`
}

// SQSSource names a queue.
type SQSSource struct {
	// QueueURL is that of a standard or a FIFO queue.
	QueueURL string `json:"queueURL"`

	// Region is the queue's. The default is the one in queueURL.
	// +optional
	Region string `json:"region,omitempty"`

	// Endpoint is where requests go. The default is the host of queueURL.
	// +optional
	Endpoint string `json:"endpoint,omitempty"`

	// SecretRef names a Secret with an access key's ID as username and its secret as password, and perhaps a
	// session's token and ca.crt. Without a key, the service account's cloud identity is used.
	// +optional
	SecretRef *corev1.LocalObjectReference `json:"secretRef,omitempty"`
}

// KubernetesSource names objects. The trigger's service account must be allowed to list and watch them.
type KubernetesSource struct {
	// APIVersion is the objects' group and version. The default is v1.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// Kind is the objects', and must be one that has namespaces.
	Kind string `json:"kind"`

	// Selector chooses objects by their labels. The default is all of them.
	// +optional
	Selector metav1.LabelSelector `json:"selector,omitzero"`
}
