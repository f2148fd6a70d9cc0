//go:build unix

package conformance

import (
	"bytes"
	"errors"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/credentials"
)

// TestKafka runs against franz-go's kfake, which is no real broker. kcat checks that the two do not merely agree with each other.
func TestKafka(t *testing.T) {
	t.Parallel()
	cert, port, dir := newCertificate(t), freePort(), t.TempDir()
	var cluster *kfake.Cluster
	start := func() {
		cluster = testutil.Must(kfake.NewCluster(
			kfake.Ports(port), kfake.DataDir(dir), kfake.TLS(cert.server), kfake.GroupMinSessionTimeout(time.Second), kfake.EnableSASL(),
			kfake.Superuser("PLAIN", username, password), kfake.Superuser("SCRAM-SHA-256", username, password), kfake.Superuser("SCRAM-SHA-512", username, password),
		))
	}
	start()
	t.Cleanup(func() { cluster.Close() })
	client := testutil.Must(kgo.NewClient(kgo.SeedBrokers(addressOf(port)), kgo.DialTLSConfig(cert.client), kgo.SASL(plain.Auth{User: username, Pass: password}.AsMechanism()),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.DisableIdempotentWrite()))
	t.Cleanup(client.Close)
	admin := kadm.NewClient(client)

	conform(t, &broker{
		secret: cert.secret(),
		source: func(topic string) v1.EventSource {
			return v1.EventSource{Kafka: &v1.KafkaSource{Brokers: []string{addressOf(port)}, Topics: []string{topic}, SASL: v1.SASLScramSHA256}}
		},
		create: func(t *testing.T, topic string) { testutil.Must(admin.CreateTopic(t.Context(), 2, 1, nil, topic)) },
		remove: func(t *testing.T, topic string) {
			testutil.Must(admin.DeleteTopic(t.Context(), topic))
			client.PurgeTopicsFromClient(topic)
		},
		publish: func(t *testing.T, topic string, messages ...message) {
			var records []*kgo.Record
			for _, m := range messages {
				record := &kgo.Record{Topic: topic, Key: []byte(m.key), Value: []byte(m.body)}
				for name, value := range m.headers {
					record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
				}
				records = append(records, record)
			}
			must(t, client.ProduceSync(t.Context(), records...).FirstErr())
		},
		restart: func(_ *testing.T, meanwhile func()) { cluster.Close(); meanwhile(); start() },
	}, map[string]func(*testing.T, *broker){
		"Start": startsWhereAsked,
		"Mechanisms": func(t *testing.T, b *broker) {
			for _, mechanism := range []v1.SASLMechanism{v1.SASLPlain, v1.SASLScramSHA512, ""} {
				tr := b.newTrigger(t)
				if tr.sub.Spec.Source.Kafka.SASL = mechanism; mechanism == "" {
					tr.start(newFunction(t, nil)).awaitReason(v1.ReasonSourceMisconfigured)
				} else {
					tr.start(newFunction(t, nil)).awaitReady()
				}
			}
		},
		"ReplyThatIsTooLarge": func(t *testing.T, b *broker) {
			tr := b.newTrigger(t)
			tr.sub.Spec.Reply.Topic = b.newTrigger(t).topic
			f := newFunction(t, func(received, http.Header) (int, string) { return http.StatusOK, strings.Repeat("x", 2<<20) })
			tr.send(message{body: "small"})
			tr.start(f).awaitDone().stop()
			testutil.CheckError(t, errors.New(f.deadLetters["small"]), "its reply was not published")
		},
		"Kcat": func(t *testing.T, b *broker) {
			program(t, "kcat")
			// kcat's library and kfake have no version of the SASL handshake in common.
			open := testutil.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "in", "out"), kfake.GroupMinSessionTimeout(time.Second)))
			t.Cleanup(open.Close)
			tr := b.triggerOn(t, "in")
			tr.sub.Secret, tr.sub.Spec.Reply.Topic = credentials.Secret{}, "out"
			tr.sub.Spec.Source.Kafka = &v1.KafkaSource{Brokers: open.ListenAddrs(), Topics: []string{"in"}}
			kcat := func(stdin string, args ...string) string {
				command := exec.CommandContext(t.Context(), "kcat", append(args, "-b", open.ListenAddrs()[0])...)
				var stderr bytes.Buffer
				command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
				output, err := command.Output()
				if err != nil {
					t.Fatalf("kcat: %v: %s", err, &stderr)
				}
				return string(output)
			}
			f := newFunction(t, func(e received, _ http.Header) (int, string) { return http.StatusOK, "re " + e.body })
			kcat("a b:\xff{é}\n", "-P", "-t", tr.topic, "-K", ":", "-H", "tenant=north", "-z", "gzip")
			tr.start(f).awaitDone()
			e := f.received()[0]
			testutil.Check(t, "The event", []string{"a%20b", "\xff{é}", "north"}, []string{e.key, e.body, e.header.Get("Tenant")})
			testutil.Check(t, "The reply", "a b=re \xff{é}", kcat("", "-C", "-t", "out", "-c", "1", "-f", "%k=%s"))
		},
	})
}
