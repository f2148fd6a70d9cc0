package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

// fleet is many sleeping functions, each with a route on one host.
type fleet struct {
	*bench
	size int

	// called counts those that have had their first call.
	called int

	// applying is the time that kubectl took, and untilReady the time from its start until all were Ready.
	applying, untilReady time.Duration
}

func memberName(i int) string { return fmt.Sprint("member-", i) }

func (f *fleet) request(path string) call.Request {
	return call.Request{Address: f.Gateway, Host: cluster.Host(f.namespace, "fleet"), Target: "/" + path}
}

func (f *fleet) route(path, function string) *v1.HTTPTrigger {
	request := f.request(path)
	trigger := build.Trigger(path, v1.HTTPTriggerSpec{Host: request.Host, Path: request.Target, Methods: []string{http.MethodGet}, Targets: build.To(function)})
	trigger.SetGroupVersionKind(trigger.GetGroupVersionKind())
	return trigger
}

// grow applies the new members as a user would, with kubectl.
func (f *fleet) grow(ctx context.Context, size int) error {
	var manifests bytes.Buffer
	encoder := json.NewEncoder(&manifests)
	for i := f.size; i < size; i++ {
		fn := build.Cold(nodeFunction(memberName(i)))
		fn.Spec.Scaling.IdleTimeout = "1s"
		fn.SetGroupVersionKind(fn.GetGroupVersionKind())
		if err := errors.Join(encoder.Encode(fn), encoder.Encode(f.route(fn.Name, fn.Name))); err != nil {
			return err
		}
	}
	kubectl := exec.CommandContext(ctx, "kubectl", "apply", "--namespace", f.namespace, "--filename", "-")
	kubectl.Stdin = &manifests

	start := time.Now()
	if output, err := kubectl.CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl apply: %w: %s", err, output[max(0, len(output)-500):])
	}
	f.applying += time.Since(start)
	for ; f.size < size; f.size++ {
		meta := metav1.ObjectMeta{Namespace: f.namespace, Name: memberName(f.size)}
		if err := errors.Join(f.AwaitReady(ctx, &v1.Function{ObjectMeta: meta}), f.AwaitReady(ctx, &v1.HTTPTrigger{ObjectMeta: meta})); err != nil {
			return err
		}
	}
	f.untilReady += time.Since(start)
	return nil
}

// measureColdCalls calls members that no one has called yet, each when only the resting pods are there.
func (f *fleet) measureColdCalls(ctx context.Context, samples, restingPods int) (series, error) {
	return measure(fmt.Sprint("First call among ", f.size), samples, func(int) (time.Duration, error) {
		if _, err := f.AwaitPods(ctx, f.namespace, "", restingPods); err != nil {
			return 0, err
		}
		if err := settle(ctx, 0); err != nil {
			return 0, err
		}
		took, err := f.callNext(ctx)
		if err != nil {
			return 0, err
		}
		// Until its claim shows, the pod would pass for one of the resting ones.
		_, err = f.AwaitPods(ctx, f.namespace, cluster.OfFunction(memberName(f.called-1)), 1)
		return took, err
	})
}

// callNext times the first call of a member.
func (f *fleet) callNext(ctx context.Context) (time.Duration, error) {
	name := memberName(f.called)
	f.called++
	start := time.Now()
	reply := f.request(name).Do(ctx)
	if took := time.Since(start); reply.Succeeded() && strings.HasPrefix(reply.Body, name+" 1 ") {
		return took, nil
	}
	return 0, fmt.Errorf("the reply is %v, want the first of %s", reply, name)
}

// measureNewRoutes stops the clock when the last gateway serves the route.
func (f *fleet) measureNewRoutes(ctx context.Context, samples int) (series, error) {
	gateways, err := f.GatewayPods(ctx)
	if err != nil {
		return series{}, err
	}
	return measure("A new route", samples, func(i int) (time.Duration, error) {
		if err := settle(ctx, 0); err != nil {
			return 0, err
		}
		trigger, start := f.route(fmt.Sprint("added-", i), "backend"), time.Now()
		request := f.request(trigger.Name)
		if err := f.Create(ctx, f.namespace, trigger); err != nil {
			return 0, err
		}
		for _, gateway := range gateways {
			for !request.Via(gateway).Do(ctx).Succeeded() {
				if time.Since(start) > cluster.Patience || ctx.Err() != nil {
					return 0, fmt.Errorf("%s never served %v", gateway, request)
				}
				time.Sleep(replyPollInterval)
			}
		}
		return time.Since(start), nil
	})
}
