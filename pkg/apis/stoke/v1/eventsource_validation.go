package v1

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/pkg/apis"
)

const maxSourceItems = 100

var (
	starts         = []Start{StartLatest, StartEarliest}
	saslMechanisms = []SASLMechanism{SASLPlain, SASLScramSHA256, SASLScramSHA512}

	kafkaTopicProblems = problemsUnless(`^[\w.-]{1,249}$`, "expected up to 249 letters, digits, dots, hyphens and underscores")
	subjectProblems    = problemsUnless(`^(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)$`, "expected a subject such as orders.created, orders.* or orders.>")
	natsNameProblems   = problemsUnless(`^[^\s.*>/\\]{1,200}$`, `expected up to 200 characters with no space and none of . * > / \`)
	keyProblems        = problemsUnless(`^[^\p{Cc}]{1,255}$`, "expected up to 255 characters on one line")
	kindProblems       = problemsUnless(`^[A-Za-z][A-Za-z0-9]{0,62}$`, "expected a kind such as Pod or ConfigMap")
	apiVersionProblems = problemsUnless(`^([a-z0-9][a-z0-9.-]{0,252}/)?[a-z][a-z0-9]{0,62}$`, "expected a version such as v1, or a group and a version such as apps/v1")
)

func problemsUnless(pattern, problem string) func(string) []string {
	// Most processes never validate a source, so none compiles these as it starts.
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(text string) []string {
		if len(text) > maxEventTriggerField || !compiled().MatchString(text) {
			return []string{problem}
		}
		return nil
	}
}

func (s *EventSource) validate() *apis.FieldError {
	if errs := validateExactlyOne(map[string]bool{
		"kafka": s.Kafka != nil, "nats": s.NATS != nil, "redis": s.Redis != nil,
		"rabbitmq": s.RabbitMQ != nil, "sqs": s.SQS != nil, "kubernetes": s.Kubernetes != nil,
	}); errs != nil {
		return errs
	}
	summary := s.Summary()
	var errs *apis.FieldError
	switch hasSecret := summary.Secret != ""; {
	case s.Kafka != nil:
		errs = s.Kafka.validate(hasSecret)
	case s.NATS != nil:
		errs = s.NATS.validate(hasSecret)
	case s.Redis != nil:
		errs = s.Redis.validate(hasSecret)
	case s.RabbitMQ != nil:
		errs = validateAddress("url", s.RabbitMQ.URL, hasSecret, "amqp", "amqps").Also(validateWith(keyProblems, "queue", s.RabbitMQ.Queue))
	case s.SQS != nil:
		errs = s.SQS.validate()
	default:
		errs = s.Kubernetes.validate()
	}
	if summary.Secret != "" {
		errs = errs.Also(validateObjectName("name", summary.Secret).ViaField("secretRef"))
	}
	return errs.ViaField(summary.Kind)
}

func (s *KafkaSource) validate(hasSecret bool) *apis.FieldError {
	errs := validateEach("brokers", s.Brokers, maxSourceItems, func(broker *string) *apis.FieldError {
		return validateAddress(apis.CurrentField, *broker, false, "")
	}).Also(
		validateTexts(kafkaTopicProblems, "topics", s.Topics),
		validateIfSet(keyProblems, "group", s.Group),
		s.Start.validate(),
	)
	if len(s.Brokers) == 0 {
		errs = errs.Also(validateAddress("brokers", "", hasSecret))
	}
	if len(s.Topics) == 0 {
		errs = errs.Also(apis.ErrMissingField("topics"))
	}
	if s.SASL != "" {
		errs = errs.Also(validateOneOf("sasl", s.SASL, saslMechanisms...))
	}
	if s.SASL != "" && !hasSecret {
		errs = errs.Also(apis.ErrGeneric("sasl needs a Secret with the keys username and password", "secretRef"))
	}
	return errs
}

func (s *NATSSource) validate(hasSecret bool) *apis.FieldError {
	errs := validateIfSet(natsNameProblems, "stream", s.Stream).Also(
		validateTexts(subjectProblems, "subjects", s.Subjects),
		validateIfSet(natsNameProblems, "consumer", s.Consumer),
		s.Start.validate(),
	)
	for server := range strings.SplitSeq(s.URL, ",") {
		errs = errs.Also(validateAddress("url", strings.TrimSpace(server), hasSecret, "", "nats", "tls"))
	}
	if s.Stream == "" && len(s.Subjects) == 0 {
		errs = errs.Also(apis.ErrGeneric("expected at least one", "stream", "subjects"))
	}
	return errs
}

func (s *RedisSource) validate(hasSecret bool) *apis.FieldError {
	return validateAddress("address", s.Address, hasSecret, "", "redis", "rediss").Also(
		validateExactlyOne(map[string]bool{"stream": s.Stream != "", "list": s.List != ""}),
		validateIfSet(keyProblems, "stream", s.Stream),
		validateIfSet(keyProblems, "list", s.List),
		validateIfSet(keyProblems, "group", s.Group),
		s.Start.validate(),
	)
}

func (s *SQSSource) validate() *apis.FieldError {
	if s.QueueURL == "" {
		return apis.ErrMissingField("queueURL")
	}
	errs := validateAddress("queueURL", s.QueueURL, false, "https", "http")
	if s.Endpoint != "" {
		errs = errs.Also(validateAddress("endpoint", s.Endpoint, false, "https", "http"))
	}
	return errs.Also(validateWith(validation.IsDNS1123Label, "region", s.ResolvedRegion()))
}

func (s *KubernetesSource) validate() *apis.FieldError {
	errs := validateIfSet(apiVersionProblems, "apiVersion", s.APIVersion).Also(validateWith(kindProblems, "kind", s.Kind))
	if _, err := metav1.LabelSelectorAsSelector(&s.Selector); err != nil {
		errs = errs.Also(apis.ErrGeneric(err.Error(), "selector"))
	}
	return errs
}

func (s Start) validate() *apis.FieldError {
	return validateOneOf("start", cmp.Or(s, StartLatest), starts...)
}

func validateIfSet(check func(string) []string, field, value string) *apis.FieldError {
	if value == "" {
		return nil
	}
	return validateWith(check, field, value)
}

func validateTexts(check func(string) []string, field string, values []string) *apis.FieldError {
	return validateEach(field, values, maxSourceItems, func(value *string) *apis.FieldError { return validateWith(check, apis.CurrentField, *value) })
}

// validateAddress takes the schemes that a URL may have, where "" stands for a bare host and port. Its errors never quote the
// address, which may have a password.
func validateAddress(field, address string, mayBeInSecret bool, schemes ...string) *apis.FieldError {
	if address == "" && mayBeInSecret {
		return nil
	}
	refuse := func(details string) *apis.FieldError {
		return &apis.FieldError{Message: "invalid address", Paths: []string{field}, Details: details}
	}
	scheme, rest, hasScheme := strings.Cut(address, "://")
	if !hasScheme {
		scheme, rest = "", address
	}
	switch parsed, err := url.Parse("//" + rest); {
	case address == "":
		return &apis.FieldError{Message: "missing field(s)", Paths: []string{field}, Details: "set it, or name a Secret that has the key url"}
	case strings.Contains(rest, "@"):
		return refuse("whoever can view the trigger could read its credentials; put them in a Secret, and name that in secretRef")
	case err == nil && len(address) <= maxEventTriggerField && parsed.Hostname() != "" && !strings.Contains(parsed.Host, ",") &&
		slices.Contains(schemes, strings.ToLower(scheme)) && (hasScheme || parsed.Host == rest):
		return nil
	}
	forms := make([]string, len(schemes))
	for i, scheme := range schemes {
		forms[i] = strings.TrimPrefix(scheme+"://host:port", "://")
	}
	return refuse("expected " + strings.Join(forms, " or "))
}
