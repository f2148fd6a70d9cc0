package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	targetRefreshRatio = 1.0 / 5

	// newRepliesInARow shows that the old pod has left both gateways: each call picks one at random.
	newRepliesInARow = 20
)

// secretReader answers with the value that its Secret had when it was loaded.
func secretReader(name string, secret *corev1.Secret) *v1.Function {
	fn := build.Node(name, `import { readFileSync } from "node:fs";
const value = readFileSync("/secrets/`+secret.Name+`/value");
export default (req, res) => res.end(value);`)
	fn.Spec.Secrets = []v1.Mount{{Name: secret.Name}}
	return fn
}

func refresh(ctx context.Context, b *bench) error {
	secret, env := build.Secret("db", map[string]string{"value": "initial"}), build.Environment(v1.RuntimeNode, poolSize)
	fn := secretReader("reader", secret)
	request, err := b.deploy(ctx, fn, env, secret)
	if err != nil {
		return err
	}

	load := call.StartLoad(ctx, 4, request)
	refreshes, err := measure("Secret edit, until only the new value is served", b.samples, func(i int) (time.Duration, error) {
		if _, err := b.AwaitPods(ctx, b.namespace, "", poolSize+1); err != nil {
			return 0, err
		}
		if err := settle(ctx, 0); err != nil {
			return 0, err
		}
		return b.timeRefresh(ctx, request, secret, fmt.Sprint("value-", i))
	})
	if failures := load.Stop(); err == nil && len(failures) > 0 {
		err = fmt.Errorf("%d calls failed, starting with %v", len(failures), failures[0])
	}
	if err != nil {
		return err
	}
	successes, _ := load.Counts()
	fmt.Println(successes, "calls in the background, and none failed")

	baseline, err := b.measureDeploymentStarts(ctx)
	if err != nil {
		return err
	}
	return b.record(refreshes.against(baseline, targetRefreshRatio))
}

// deploy creates a Function and what it needs, and returns a call to it.
func (b *bench) deploy(ctx context.Context, fn *v1.Function, others ...cluster.Object) (call.Request, error) {
	for _, obj := range append(others, fn) {
		if err := b.Create(ctx, b.namespace, obj); err != nil {
			return call.Request{}, err
		}
	}
	if err := b.AwaitReady(ctx, fn); err != nil {
		return call.Request{}, err
	}
	return b.Route(ctx, fn)
}

// timeRefresh stops the clock at the first of the replies after which none has the old value.
func (b *bench) timeRefresh(ctx context.Context, request call.Request, secret *corev1.Secret, value string) (took time.Duration, _ error) {
	var start time.Time
	if err := b.Update(ctx, secret, func() { secret.Data["value"], start = []byte(value), time.Now() }); err != nil {
		return 0, err
	}
	for inARow := 0; inARow < newRepliesInARow; time.Sleep(replyPollInterval) {
		switch reply := request.Do(ctx); {
		case !reply.Succeeded() || time.Since(start) > cluster.Patience:
			return 0, fmt.Errorf("the reply is %v, want %q", reply, value)
		case reply.Body != value:
			inARow = 0
		default:
			if inARow++; inARow == 1 {
				took = time.Since(start)
			}
		}
	}
	return took, nil
}
