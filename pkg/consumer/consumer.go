// Package consumer is the process that runs the EventTriggers of one namespace and service account. The controllers tell it what
// to run, so it needs no rights in Kubernetes, and a new trigger or password needs no new pod.
package consumer

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"stoke.dev/stoke/pkg/consumer/internal/pump"
	"stoke.dev/stoke/pkg/consumer/internal/source"
	"stoke.dev/stoke/pkg/internal/storage/idlememory"
	"stoke.dev/stoke/pkg/internal/trigger/eventapi"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

// lease is how long the messages of a consumer that has died wait for the next. Kafka's default minimum is 6 seconds.
const lease = 10 * time.Second

// Main runs the consumer until its calls have ended after a signal.
func Main() {
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	klog.SetSlogLogger(logger)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := run(ctx, logger)
	if stop(); err != nil {
		logger.Error("The consumer cannot start", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, logger *slog.Logger) error {
	seed, err := base64.StdEncoding.DecodeString(os.Getenv(subscription.SeedEnv))
	if err != nil {
		return err
	}
	own, err := identity.New(seed)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", fmt.Sprint(":", subscription.Port), own.TLS(identity.PublicKey(os.Getenv(subscription.ControllerKeyEnv))))
	if err != nil {
		return err
	}
	defer listener.Close()

	env := source.Environment{Lease: lease, Kube: rest.InClusterConfig}
	transport := eventapi.NewTransport(identity.PublicKey(os.Getenv(subscription.GatewayKeyEnv)))
	all := newTriggers(logger, func(ctx context.Context, sub *subscription.Subscription, reporter *pump.Reporter) {
		pump.Run(ctx, env, sub, &eventapi.Client{Transport: transport, URL: os.Getenv(subscription.GatewayURLEnv), Ticket: sub.Ticket}, reporter)
	})
	go serve(listener, all)
	go idlememory.Release(ctx)
	<-ctx.Done()
	all.shutDown()
	return nil
}
