package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"stoke.dev/stoke/test/internal/call"
)

const (
	// Patience bounds every wait. It only tells a hang from a slow machine.
	Patience = 90 * time.Second

	// A long wait is polled less often, since polls take CPU from what they wait for.
	minPollInterval = 100 * time.Millisecond
	maxPollInterval = 500 * time.Millisecond
)

// Await polls until check returns nil. Until then check's error should describe what it sees, since the
// last one explains a timeout.
func Await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for start := time.Now(); ; {
		last := check()
		if last == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s; last saw: %w", what, last)
		case <-time.After(min(max(time.Since(start)/10, minPollInterval), maxPollInterval)):
		}
	}
}

// Conditioned is an object of one of Stoke's kinds.
type Conditioned interface {
	Object
	GetStatus() *duckv1.Status
}

// AwaitReady waits until obj's current spec is Ready.
func (c *Cluster) AwaitReady(ctx context.Context, obj Conditioned) error {
	return c.awaitReadiness(ctx, obj, "be Ready", (*apis.Condition).IsTrue)
}

// AwaitFailure waits until Ready is False for the reason, with a message that mentions the detail.
func (c *Cluster) AwaitFailure(ctx context.Context, obj Conditioned, reason, detail string) error {
	return c.awaitReadiness(ctx, obj, fmt.Sprintf("report %s with %q", reason, detail), func(ready *apis.Condition) bool {
		return ready.IsFalse() && ready.Reason == reason && strings.Contains(ready.Message, detail)
	})
}

func (c *Cluster) awaitReadiness(ctx context.Context, obj Conditioned, what string, matches func(*apis.Condition) bool) error {
	return Await(ctx, Describe(obj)+" to "+what, func() error {
		if err := c.Refresh(ctx, obj); err != nil {
			return err
		}
		status := obj.GetStatus()
		ready := status.GetCondition(apis.ConditionReady)
		if ready == nil || status.ObservedGeneration != obj.GetGeneration() {
			return fmt.Errorf("generation %d, with the status of generation %d", obj.GetGeneration(), status.ObservedGeneration)
		}
		if !matches(ready) {
			return fmt.Errorf("the status %s, reason %q, message %q", ready.Status, ready.Reason, ready.Message)
		}
		return nil
	})
}

// AwaitAtEveryGateway waits until each gateway gives the outcome. They learn of an object one by one, a
// moment after it is Ready.
func (c *Cluster) AwaitAtEveryGateway(ctx context.Context, request call.Request, want call.Outcome) error {
	return Await(ctx, "every gateway to answer "+request.String(), func() error {
		gateways, err := c.GatewayPods(ctx)
		if err != nil {
			return err
		}
		for _, gateway := range gateways {
			if err := request.Via(gateway).Do(ctx).Check(want); err != nil {
				return fmt.Errorf("at %s: %w", gateway, err)
			}
		}
		return nil
	})
}
