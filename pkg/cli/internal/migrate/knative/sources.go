package knative

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/kmap"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/migrate/output"
)

const sourcesGroup = "sources.knative.dev"

// sources convert the kinds of Knative Eventing that call a Service directly.
var sources = map[string]func(*converter, *input.Document){
	"kafkasource": (*converter).kafkaSource, "apiserversource": (*converter).apiServerSource, "pingsource": (*converter).pingSource,
}

// isoSeconds matches the lengths of time, in ISO 8601, that Go can read without their prefix.
var isoSeconds = regexp.MustCompile(`^PT((?:[0-9.]+[HMS])+)$`)

// sink returns the function that a source calls, and the path.
func (c *converter) sink(d *input.Document) (v1.Target, string) {
	sink := d.Root.Get("spec", "sink")
	ref := sink.Get("ref")
	if !strings.HasPrefix(ref.Get("apiVersion").Text(), servingGroup) || !strings.EqualFold(ref.Get("kind").Text(), "Service") {
		sink.Skip("only a source whose sink is a ref to a Knative Service is converted; name one, or keep it in Knative Eventing")
		return v1.Target{}, ""
	}
	if other := ref.Get("namespace").Text(); other != "" && d.Namespace != "" && other != d.Namespace {
		ref.Get("namespace").Lose("a reference cannot leave its namespace; move the source to %s", other)
	}
	var path string
	if uri := sink.Get("uri").Text(); uri != "" {
		path = "/" + strings.TrimPrefix(uri, "/")
	}
	return v1.Target{Name: c.Reference(d, ref.Get("name"), "service", "Function", ref.Get("name").Text())}, path
}

// eventTriggerSpec converts what KafkaSource and ApiServerSource share.
func (c *converter) eventTriggerSpec(d *input.Document) (spec v1.EventTriggerSpec) {
	spec.Target, spec.Path = c.sink(d)
	for _, extension := range d.Root.Get("spec", "ceOverrides", "extensions").Entries() {
		spec.Headers = kmap.Union(spec.Headers, map[string]string{"Ce-" + extension.Key(): extension.Text()})
	}
	return spec
}

func (c *converter) kafkaSource(d *input.Document) {
	old, spec := d.Root.Get("spec"), c.eventTriggerSpec(d)
	source := &v1.KafkaSource{Group: old.Get("consumerGroup").Text(), TLS: old.Get("net", "tls", "enable").Bool()}
	// An item of either list may itself have several, with commas.
	split := func(list *input.Field) []string {
		return strings.Fields(strings.ReplaceAll(strings.Join(list.Texts(), " "), ",", " "))
	}
	source.Brokers, source.Topics = split(old.Get("bootstrapServers")), split(old.Get("topics"))
	if source.Group == "" {
		old.Get("consumerGroup").Lose("Knative made up the group's name, and a new group skips what is waiting; import a dump of the cluster, or set group")
	}
	if strings.EqualFold(old.Get("initialOffset").Text(), "earliest") {
		source.Start = v1.StartEarliest
	}
	if strings.EqualFold(old.Get("ordering").Text(), "unordered") {
		spec.Ordering = v1.OrderingNone
	}
	old.Get("consumers").Ignore()
	kafkaCredentials(old.Get("net"), source)
	spec.Source.Kafka, spec.Retry = source, retryOf(old.Get("delivery"))
	d.Note("a message that is no CloudEvent now has the type dev.stoke.kafka.message, and its key in ce-partitionkey")
	c.Add(d, &v1.EventTrigger{ObjectMeta: c.Meta(d, "EventTrigger"), Spec: spec})
}

// kafkaCredentials takes the first Secret that is named. Knative may have each value in a Secret of its own, under any key.
func kafkaCredentials(old *input.Field, source *v1.KafkaSource) {
	use := func(from *input.Field, key string) {
		name, oldKey := from.Get("secretKeyRef", "name").Text(), from.Get("secretKeyRef", "key").Text()
		if name == "" {
			return
		}
		source.SecretRef = cmp.Or(source.SecretRef, &corev1.LocalObjectReference{Name: name})
		if name != source.SecretRef.Name || oldKey != key {
			from.Get("secretKeyRef", "key").Lose("Stoke reads this from the key %s of the Secret %s; copy it there", key, source.SecretRef.Name)
		}
	}
	if sasl := old.Get("sasl"); sasl.Get("enable").Bool() {
		source.SASL = v1.SASLPlain
		use(sasl.Get("user"), v1.SecretKeyUsername)
		use(sasl.Get("password"), v1.SecretKeyPassword)
		sasl.Get("type").LoseIfSet("the mechanism is taken to be PLAIN; if the Secret has another, set that as sasl")
	}
	if tls := old.Get("tls"); source.TLS {
		use(tls.Get("caCert"), corev1.ServiceAccountRootCAKey)
		use(tls.Get("cert"), corev1.TLSCertKey)
		use(tls.Get("key"), corev1.TLSPrivateKeyKey)
	}
}

func retryOf(delivery *input.Field) (retry v1.RetrySpec) {
	if count := delivery.Get("retry"); count.Exists() {
		retry.Attempts = new(count.Int() + 1)
	}
	if delay := delivery.Get("backoffDelay"); isoSeconds.MatchString(delay.Text()) {
		retry.Backoff = v1.Duration(strings.ToLower(strings.TrimPrefix(delay.Text(), "PT")))
	} else {
		delay.LoseIfSet("expected a length of time such as PT0.5S; set retry.backoff")
	}
	if strings.EqualFold(delivery.Get("backoffPolicy").Text(), "linear") {
		delivery.Get("backoffPolicy").Lose("the pause now doubles after each attempt; to bound it, set retry.maxBackoff")
	}
	delivery.Get("deadLetterSink").LoseIfSet("dead letters now go to Stoke's store; to send them to a function, set deadLetter.topic and add a trigger for that topic")
	return retry
}

// apiServerSource makes a trigger for each resource.
func (c *converter) apiServerSource(d *input.Document) {
	old, shared := d.Root.Get("spec"), c.eventTriggerSpec(d)
	shared.ServiceAccountName = old.Get("serviceAccountName").Text()
	if mode := old.Get("mode"); !strings.EqualFold(mode.Text(), "Resource") {
		mode.Lose("the body is now the whole object, and not a reference to it; have the function read its metadata")
	}
	d.Note("events now have the types dev.stoke.kubernetes.added, .modified and .deleted, and each object that exists gives one at the start")
	resources := old.Get("resources").Items()
	if len(resources) == 0 {
		old.Get("resources").Skip("names no kind; add one")
	}
	var triggers []output.Object
	for i, resource := range resources {
		t := &v1.EventTrigger{ObjectMeta: c.Meta(d, "EventTrigger"), Spec: *shared.DeepCopy()}
		watch := &v1.KubernetesSource{APIVersion: resource.Get("apiVersion").Text(), Kind: resource.Get("kind").Text(), Selector: selectorOf(resource.Get("selector"))}
		if t.Spec.Source.Kubernetes = watch; i > 0 {
			t.Name = c.Name(d, "EventTrigger", fmt.Sprint(t.Name, "-", i+1))
		}
		triggers = append(triggers, t)
	}
	c.Add(d, triggers...)
}

func selectorOf(old *input.Field) (selector metav1.LabelSelector) {
	for _, label := range old.Get("matchLabels").Entries() {
		selector.MatchLabels = kmap.Union(selector.MatchLabels, map[string]string{label.Key(): label.Text()})
	}
	for _, each := range old.Get("matchExpressions").Items() {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: each.Get("key").Text(), Operator: metav1.LabelSelectorOperator(each.Get("operator").Text()), Values: each.Get("values").Texts(),
		})
	}
	return selector
}

func (c *converter) pingSource(d *input.Document) {
	old := d.Root.Get("spec")
	spec := v1.TimeTriggerSpec{
		Schedule: cmp.Or(old.Get("schedule").Text(), "* * * * *"), TimeZone: old.Get("timezone").Text(),
		Body: old.Get("data").Text(), ContentType: old.Get("contentType").Text(),
		// Knative does not catch up on missed runs.
		MissedRuns: v1.MissedRunsSkip,
	}
	spec.Target, spec.Path = c.sink(d)
	if encoded := old.Get("dataBase64"); encoded.IsSet() {
		data, err := base64.StdEncoding.DecodeString(encoded.Text())
		if spec.Body = string(data); err != nil || !utf8.Valid(data) {
			encoded.Skip("a TimeTrigger's body must be text; give it as data")
		}
	}
	d.Note("its events now have the type dev.stoke.timetrigger.run")
	c.Add(d, &v1.TimeTrigger{ObjectMeta: c.Meta(d, "TimeTrigger"), Spec: spec})
}
