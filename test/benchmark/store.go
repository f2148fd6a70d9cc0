package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"log"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/test/internal/cluster"
)

const baselineStream = "benchmark"

// storeClient publishes to Stoke's own store, with nothing of Stoke's in between.
type storeClient struct{ jetstream.JetStream }

// connectToStore signs in with the gateways' key, since the store knows no other.
func (b *bench) connectToStore(ctx context.Context) (*storeClient, error) {
	keys, err := b.Kube.CoreV1().Secrets(cluster.SystemNamespace).Get(ctx, "gateway-keys", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	key, blank := ed25519.NewKeyFromSeed(keys.Data["seed"]), &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, key.Public(), key)
	if err != nil {
		return nil, err
	}
	pods, err := b.AwaitPods(ctx, cluster.SystemNamespace, cluster.OfComponent("store"), 1)
	if err != nil {
		return nil, err
	}
	// The store's certificate has no name to verify.
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}, InsecureSkipVerify: true}
	conn, err := nats.Connect("tls://"+net.JoinHostPort(pods[0].Status.PodIP, "4222"), nats.Secure(config), nats.TLSHandshakeFirst())
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: baselineStream})
	}
	return &storeClient{js}, err
}

func (s *storeClient) close(ctx context.Context) {
	if err := s.DeleteStream(context.WithoutCancel(ctx), baselineStream); err != nil {
		log.Print("The baseline's stream is left in the store: ", err)
	}
	s.Conn().Close()
}

// publishRate has as many clients as wrk, each of which waits for one acknowledgement before it sends again.
func (s *storeClient) publishRate(ctx context.Context) (float64, error) {
	var published atomic.Int64
	var publishers errgroup.Group
	payload, start := make([]byte, payloadBytes), time.Now()
	for range clients {
		publishers.Go(func() error {
			for time.Since(start) < roundTime {
				if _, err := s.Publish(ctx, baselineStream, payload); err != nil {
					return err
				}
				published.Add(1)
			}
			return nil
		})
	}
	err := publishers.Wait()
	rate := float64(published.Load()) / time.Since(start).Seconds()
	log.Printf("%s: %.0f a second", plainPublishes, rate)
	return rate, err
}
