// Package broker runs NATS and a stand-in for Kafka as pods, and publishes to them.
package broker

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
)

// The login that NATS asks for.
const (
	Username = "shop"
	Password = "first-password"
)

// Message is what is published. Its key ends the subject in NATS.
type Message struct{ Key, Body string }

// Broker is a server in a pod, with a client that reaches it there.
type Broker interface {
	// Source names a topic by the pod's address. NATS needs the Secret "nats".
	Source(topic string, start v1.Start) v1.EventSource

	// Publish makes the topic if it does not exist, except that a lone message goes to NATS with no other request.
	Publish(ctx context.Context, topic string, messages ...Message) error
	Close()
}

// start returns the address of a pod that accepts connections.
func start(ctx context.Context, c *cluster.Cluster, namespace string, deployment *appsv1.Deployment, port string) (string, error) {
	if err := c.Create(ctx, namespace, deployment); err != nil {
		return "", err
	}
	pods, err := c.AwaitPods(ctx, namespace, cluster.OfApp(deployment.Name), 1)
	if err != nil {
		return "", err
	}
	address := net.JoinHostPort(pods[0].Status.PodIP, port)
	return address, cluster.Await(ctx, deployment.Name, func() error {
		conn, err := net.DialTimeout("tcp", address, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// NATS is a server with JetStream.
type NATS struct {
	Address string
	js      jetstream.JetStream
}

// StartNATS also creates the Secret "nats".
func StartNATS(ctx context.Context, c *cluster.Cluster, namespace string) (*NATS, error) {
	image, err := cluster.NATSImage()
	if err != nil {
		return nil, err
	}
	deployment := build.Deployment("nats", 1, image)
	pod := &deployment.Spec.Template.Spec
	pod.Volumes = []corev1.Volume{{Name: "data"}}
	pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	pod.Containers[0].Args = []string{"--jetstream", "--store_dir", "/data", "--user", Username, "--pass", Password}
	n := &NATS{}
	if n.Address, err = start(ctx, c, namespace, deployment, "4222"); err != nil {
		return nil, err
	}
	conn, err := nats.Connect(n.Address, nats.UserInfo(Username, Password), nats.Timeout(cluster.Patience))
	if err == nil {
		n.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(cluster.Patience))
	}
	return n, errors.Join(err, c.Create(ctx, namespace, build.Secret("nats", map[string]string{"username": Username, "password": Password})))
}

// Source implements Broker.
func (n *NATS) Source(topic string, start v1.Start) v1.EventSource {
	return v1.EventSource{NATS: &v1.NATSSource{URL: "nats://" + n.Address, Stream: topic, Start: start, SecretRef: &corev1.LocalObjectReference{Name: "nats"}}}
}

// Publish implements Broker.
func (n *NATS) Publish(ctx context.Context, topic string, messages ...Message) error {
	if len(messages) != 1 {
		if _, err := n.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: topic, Subjects: []string{topic + ".>"}}); err != nil {
			return err
		}
	}
	// The server stores a connection's messages in order, so it is enough to wait for the last of each thousand.
	for chunk := range slices.Chunk(messages, 1000) {
		for _, m := range chunk[:len(chunk)-1] {
			if err := n.js.Conn().Publish(topic+"."+m.Key, []byte(m.Body)); err != nil {
				return err
			}
		}
		if _, err := n.js.Publish(ctx, topic+"."+chunk[len(chunk)-1].Key, []byte(chunk[len(chunk)-1].Body)); err != nil {
			return err
		}
	}
	return nil
}

// Close implements Broker.
func (n *NATS) Close() { n.js.Conn().Close() }

// Kafka is franz-go's kfake.
type Kafka struct {
	Address string
	client  *kgo.Client
}

// StartKafka starts a server that asks for no login.
func StartKafka(ctx context.Context, c *cluster.Cluster, namespace string) (*Kafka, error) {
	image, err := cluster.KafkaImage()
	if err != nil {
		return nil, err
	}
	deployment := build.Deployment("kafka", 1, image)
	deployment.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}}
	k := &Kafka{}
	if k.Address, err = start(ctx, c, namespace, deployment, "9092"); err == nil {
		k.client, err = kgo.NewClient(kgo.SeedBrokers(k.Address))
	}
	return k, err
}

// Source implements Broker.
func (k *Kafka) Source(topic string, start v1.Start) v1.EventSource {
	return v1.EventSource{Kafka: &v1.KafkaSource{Brokers: []string{k.Address}, Topics: []string{topic}, Start: start}}
}

// Publish implements Broker.
func (k *Kafka) Publish(ctx context.Context, topic string, messages ...Message) error {
	const partitions = 4
	if _, err := kadm.NewClient(k.client).CreateTopic(ctx, partitions, 1, nil, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	records := make([]*kgo.Record, len(messages))
	for i, m := range messages {
		records[i] = &kgo.Record{Topic: topic, Key: []byte(m.Key), Value: []byte(m.Body)}
	}
	return k.client.ProduceSync(ctx, records...).FirstErr()
}

// Close implements Broker.
func (k *Kafka) Close() { k.client.Close() }
