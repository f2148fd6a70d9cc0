package v1

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestEventTriggerValidation(t *testing.T) {
	const redis, watch = "source: {redis: {address: 'r:6379', stream: in}}, ", "source: {kubernetes: {kind: Pod}}, "
	for spec, want := range map[string]string{
		redis + "ordering: none, batch: {size: 10, window: 0s}, headers: {Content-Type: text/csv}":   "",
		redis + `filter: 'has(data.total) && ce.type == "a" && headers["b"] != key + body'`:          "",
		"source: {kafka: {topics: [a], sasl: scram-sha-256, start: earliest, secretRef: {name: s}}}": "",
		"source: {nats: {url: 'nats://a:4222, tls://b', subjects: ['a.*', 'b.>']}}":                  "",
		"source: {sqs: {queueURL: 'https://sqs.eu-west-1.amazonaws.com/1/q'}}":                       "",
		"source: {rabbitmq: {url: 'amqps://r/vhost', queue: q}}":                                     "",

		"source: {}": "expected exactly one, got neither",
		"source: {kubernetes: {kind: Pod}, rabbitmq: {queue: q}}":                                           "got both: spec.source.kubernetes, spec.source.rabbitmq",
		"source: {kafka: {topics: [a]}}":                                                                    "spec.source.kafka.brokers",
		"source: {kafka: {brokers: ['a:1,b:1'], topics: [a]}}":                                              "spec.source.kafka.brokers[0]",
		"source: {kafka: {brokers: [a], topics: ['a b']}}":                                                  "spec.source.kafka.topics[0]",
		"source: {kafka: {brokers: [a], topics: [a], sasl: PLAIN}}":                                         "sasl needs a Secret",
		"source: {nats: {url: 'http://a', stream: S}}":                                                      "expected host:port or nats://host:port",
		"source: {nats: {url: a}}":                                                                          "at least one",
		"source: {redis: {address: a, stream: s, list: l}}":                                                 "got both",
		"source: {rabbitmq: {url: 'amqp://u:hunter2@r', queue: q}}":                                         "put them in a Secret",
		"source: {sqs: {queueURL: 'http://localstack/1/q'}}":                                                "spec.source.sqs.region",
		"source: {kubernetes: {kind: Pod, selector: {matchLabels: {a: '!'}}}}":                              "spec.source.kubernetes.selector",
		redis + "filter: 'data.total >'":                                                                    "spec.filter\nat line 1, column 13",
		redis + "filter: 'total > 1'":                                                                       "the variables are data",
		redis + "filter: key":                                                                               "must be true or false",
		redis + "headers: {Host: a}":                                                                        "spec.headers",
		redis + "reply: {topic: in}":                                                                        "come back for ever",
		redis + "reply: {topic: out}, batch: {size: 2}":                                                     "spec.reply.topic",
		"source: {nats: {url: a, subjects: ['a.>']}}, deadLetter: {topic: a.b.c}":                           "come back for ever",
		"source: {nats: {url: a, subjects: ['a.*', 'b.>']}}, deadLetter: {topic: a.b.c}, reply: {topic: b}": "",
		redis + "maxInFlight: 0":                                                                            "spec.maxInFlight",
		redis + "batch: {window: 5}":                                                                        "spec.batch.window",
		watch + "deadLetter: {topic: t}":                                                                    "a watch has no broker",
	} {
		trigger := &EventTrigger{ObjectMeta: metav1.ObjectMeta{Name: "any"}}
		testutil.Must(0, yaml.UnmarshalStrict([]byte("{target: {name: f}, "+spec+"}"), &trigger.Spec))
		trigger.SetDefaults(t.Context())
		got := trigger.Validate(t.Context()).Error()
		if (got == "") != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("With %s the error is %q, want %q", spec, got, want)
		}
	}
}
