package migrate

import "testing"

func queueTrigger(kind, fields string) string {
	return object("MessageQueueTrigger", "q", "functionref: {type: name, name: f}, topic: in, mqtkind: keda, messageQueueType: "+kind+", "+fields)
}

func wantEvents(spec string) map[string]string {
	return map[string]string{"EventTrigger/q": "spec: {" + spec + "}"}
}

func TestFissionEventTriggers(t *testing.T) {
	run(t, []row{{
		name: "Kafka keeps its group and its headers",
		input: queueTrigger("kafka", `respTopic: out, errorTopic: bad, maxRetries: 2, contentType: text/csv, pollingInterval: 30, maxReplicaCount: 5,
			metadata: {bootstrapServers: "a:9092, b:9092", consumerGroup: old, offsetResetPolicy: earliest, topic: in, lagThreshold: "5"}`),
		want: wantEvents(`target: {name: f}, retry: {attempts: 3}, reply: {topic: out}, deadLetter: {topic: bad},
			source: {kafka: {brokers: ["a:9092", "b:9092"], topics: [in], group: old, start: Earliest, secretRef: null}},
			headers: {KEDA-Topic: in, KEDA-Response-Topic: out, KEDA-Error-Topic: bad, KEDA-Source-Name: q, Content-Type: text/csv}`),
		notes: []string{"stoke-error", "delete each MessageQueueTrigger"},
	}, {
		name:  "a password moves to a Secret",
		input: queueTrigger("kafka", `metadata: {brokerList: "a:9092", sasl: scram_sha512, username: u, password: hunter2, tls: enable}`),
		want: map[string]string{
			"EventTrigger/q":  "spec: {source: {kafka: {sasl: SCRAM-SHA-512, tls: true, secretRef: {name: q-source}}}}",
			"Secret/q-source": "stringData: {username: u, password: hunter2}",
		},
	}, {
		name:     "a Secret may hide the mechanism",
		input:    queueTrigger("kafka", `secret: s, metadata: {bootstrapServers: "a:9092"}`),
		want:     wantEvents("source: {kafka: {secretRef: {name: s}}}"),
		problems: []string{"reads sasl and tls from the trigger"},
	}, {
		name:     "the built-in consumer's group is the UID",
		input:    "kind: MessageQueueTrigger\nmetadata: {name: q, uid: 12-34}\nspec: {functionref: {name: f}, topic: in, mqtkind: fission, messageQueueType: kafka}",
		want:     wantEvents("source: {kafka: {group: 12-34, secretRef: {name: kafka}}}, headers: {X-Fission-MQTrigger-Topic: in, KEDA-Topic: null}"),
		problems: []string{"Helm values"},
	}, {
		name:     "which a spec directory lacks",
		input:    object("MessageQueueTrigger", "q", "functionref: {name: f}, topic: in"),
		problems: []string{"a new group skips what is waiting", "Helm values"},
	}, {
		name:  "NATS",
		input: queueTrigger("nats-jetstream", `metadata: {natsServer: "nats://n:4222", stream: S, consumer: c, concurrent: "4", ackwait: 30s}`),
		want:  wantEvents(`source: {nats: {url: "nats://n:4222", stream: S, subjects: [in], consumer: c}}, maxInFlight: 4, ordering: None, headers: {Topic: in, Source-Name: q}`),
	}, {
		name:     "Redis has a list",
		input:    queueTrigger("redis", `metadata: {address: "r:6379", listName: in, passwordFromEnv: PASS}`),
		want:     wantEvents(`source: {redis: {address: "r:6379", list: in, stream: null}}`),
		problems: []string{"passwordFromEnv"},
	}, {
		name:  "RabbitMQ's URL has a password",
		input: queueTrigger("rabbitmq", `metadata: {host: "amqp://u:p@r:5672/", queueName: in}`),
		want:  map[string]string{"EventTrigger/q": "spec: {source: {rabbitmq: {url: null, queue: in}}}", "Secret/q-source": `stringData: {url: "amqp://u:p@r:5672/"}`},
	}, {
		name:     "or is in a Secret",
		input:    queueTrigger("rabbitmq", "secret: s"),
		want:     wantEvents("source: {rabbitmq: {secretRef: {name: s}}}"),
		problems: []string{"from the key url, and not host"},
	}, {
		name:  "SQS",
		input: queueTrigger("aws-sqs-queue", `metadata: {queueURL: "https://sqs.eu-west-1.amazonaws.com/1/in", awsRegion: eu-west-1}`),
		want:  wantEvents(`source: {sqs: {queueURL: "https://sqs.eu-west-1.amazonaws.com/1/in", region: eu-west-1}}`),
	}, {
		name:  "watches get rights, and share an account",
		input: object("KubernetesWatchTrigger", "q", "type: JOB, functionref: {name: f}, labelselector: {a: b}") + object("KubernetesWatchTrigger", "p", "type: pod, functionref: {name: f}"),
		want: map[string]string{
			"EventTrigger/q":             "spec: {serviceAccountName: stoke-watch, source: {kubernetes: {apiVersion: batch/v1, kind: Job, selector: null}}}",
			"Role/stoke-watch-q":         "rules: [{apiGroups: [batch], resources: [jobs], verbs: [list, watch]}]",
			"RoleBinding/stoke-watch-p":  "{apiVersion: rbac.authorization.k8s.io/v1, subjects: [{kind: ServiceAccount, name: stoke-watch}]}",
			"ServiceAccount/stoke-watch": "apiVersion: v1",
		},
		notes: []string{"Fission ignores it"},
	}, {
		name:     "a kind that Fission cannot watch",
		input:    object("KubernetesWatchTrigger", "q", "type: node, functionref: {name: f}"),
		problems: []string{"expected Pod, Service"},
	}})
}

func TestKnativeSources(t *testing.T) {
	source := func(kind, spec string) string {
		return object(kind, "q", spec) + "apiVersion: sources.knative.dev/v1\n"
	}
	const sink = "sink: {ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: web}}, "
	run(t, []row{{
		name:     "a Broker is no function",
		input:    source("PingSource", "sink: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: b}}"),
		problems: []string{"only a source whose sink"},
	}, {
		name:  "data in base64",
		input: source("PingSource", sink+"dataBase64: aGk="),
		want:  map[string]string{"TimeTrigger/q": `spec: {schedule: "* * * * *", body: hi, target: {name: web}}`},
	}, {
		name:     "a reference becomes the whole object",
		input:    source("ApiServerSource", sink+"resources: [{apiVersion: v1, kind: Event}]"),
		want:     wantEvents("source: {kubernetes: {kind: Event}}"),
		problems: []string{"the whole object"},
	}, {
		name:     "what Kafka's delivery loses",
		input:    source("KafkaSource", sink+`bootstrapServers: ["k:9092"], topics: [t], ordering: unordered, delivery: {backoffPolicy: linear, deadLetterSink: {uri: "http://x"}}`),
		want:     wantEvents("ordering: None"),
		problems: []string{"a new group skips", "now doubles", "dead letters now go"},
	}})
}
