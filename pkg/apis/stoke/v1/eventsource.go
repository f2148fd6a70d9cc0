package v1

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// The keys of the Secret that a source names.
const (
	SecretKeyUsername = "username"
	SecretKeyPassword = "password"
	SecretKeyToken    = "token"
	SecretKeyURL      = "url"
)

// SourceSecretKeys are all the keys that are read from the Secret of a source.
var SourceSecretKeys = []string{
	SecretKeyUsername, SecretKeyPassword, SecretKeyToken, SecretKeyURL, corev1.ServiceAccountRootCAKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey,
}

// SourceSummary is what all kinds of source have in common.
// +k8s:deepcopy-gen=false
// +kubebuilder:object:generate=false
type SourceSummary struct {
	// Kind is the name of the source's field, such as kafka.
	Kind string

	// Topics are the topics, subjects, stream, list, queue or kind that are read.
	Topics []string

	// Secret is empty if the source names none.
	Secret string
}

// Summary describes the field that is set.
func (s *EventSource) Summary() SourceSummary {
	summary := func(kind string, secret *corev1.LocalObjectReference, topics ...string) SourceSummary {
		return SourceSummary{Kind: kind, Topics: topics, Secret: ptr.Deref(secret, corev1.LocalObjectReference{}).Name}
	}
	switch {
	case s.Kafka != nil:
		return summary("kafka", s.Kafka.SecretRef, s.Kafka.Topics...)
	case s.NATS != nil && len(s.NATS.Subjects) > 0:
		return summary("nats", s.NATS.SecretRef, s.NATS.Subjects...)
	case s.NATS != nil:
		return summary("nats", s.NATS.SecretRef, s.NATS.Stream)
	case s.Redis != nil:
		return summary("redis", s.Redis.SecretRef, cmp.Or(s.Redis.Stream, s.Redis.List))
	case s.RabbitMQ != nil:
		return summary("rabbitmq", s.RabbitMQ.SecretRef, s.RabbitMQ.Queue)
	case s.SQS != nil:
		return summary("sqs", s.SQS.SecretRef, path.Base(s.SQS.QueueURL))
	case s.Kubernetes != nil:
		return summary("kubernetes", nil, s.Kubernetes.Kind)
	default:
		return SourceSummary{}
	}
}

// String returns a text such as "kafka:orders", which has no address.
func (s SourceSummary) String() string { return s.Kind + ":" + strings.Join(s.Topics, ",") }

var regionInQueueURL = regexp.MustCompile(`^https://(?:[^/]+\.)?sqs(?:-fips)?\.([a-z0-9-]+)\.`)

// ResolvedRegion returns the queue's region, or nothing if neither the field nor the URL has it.
func (s *SQSSource) ResolvedRegion() string {
	if match := regionInQueueURL.FindStringSubmatch(s.QueueURL); s.Region == "" && match != nil {
		return match[1]
	}
	return s.Region
}

// HasSubject reports whether one of the Subjects matches a subject that has no wildcard.
func (s *NATSSource) HasSubject(subject string) bool {
	return slices.ContainsFunc(s.Subjects, func(pattern string) bool {
		want, have := strings.Split(pattern, "."), strings.Split(subject, ".")
		if last := len(want) - 1; want[last] == ">" && len(have) > last {
			want, have = want[:last], have[:last]
		}
		return slices.EqualFunc(want, have, func(w, h string) bool { return w == "*" || w == h })
	})
}
