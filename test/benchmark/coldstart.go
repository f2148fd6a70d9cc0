package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	targetColdRatio    = 1.0 / 50
	targetColdP95Ratio = 1.0 / 25

	poolSize = 3
)

// Each function answers with its name, how often it has been called, and its pod.
func nodeFunction(name string) *v1.Function {
	return build.Node(name, fmt.Sprintf(`let calls = 0;
export default (req, res) => res.end("%s " + ++calls + " " + process.env.HOSTNAME);`, name))
}

func pythonFunction(name string) *v1.Function {
	return build.Python(name, fmt.Sprintf(`import os
calls = 0
def handler(request):
    global calls
    calls += 1
    return f"%s {calls} {os.environ['HOSTNAME']}"`, name))
}

func coldStart(ctx context.Context, b *bench) error {
	node, err := b.measureColdCalls(ctx, "First call, Node.js", v1.RuntimeNode, nodeFunction)
	if err != nil {
		return err
	}
	python, err := b.measureColdCalls(ctx, "First call, Python", v1.RuntimePython, pythonFunction)
	if err != nil {
		return err
	}
	baseline, err := b.measureDeploymentStarts(ctx)
	if err != nil {
		return err
	}

	for _, s := range []series{node, python} {
		err = errors.Join(err, b.record(s.against(baseline, targetColdRatio),
			timing(s.name+", p95", s.percentile(95), baseline.median(), deploymentStart, targetColdP95Ratio)))
	}
	return err
}

func (b *bench) measureColdCalls(ctx context.Context, name string, runtime v1.Runtime, function func(string) *v1.Function) (series, error) {
	env := build.Environment(runtime, poolSize)
	if err := b.Create(ctx, b.namespace, env); err != nil {
		return series{}, err
	}
	s, err := measure(name, b.samples, func(i int) (time.Duration, error) {
		return b.timeColdCall(ctx, build.Cold(function(fmt.Sprint(runtime, "-", i))))
	})
	if err != nil {
		return s, err
	}
	if err := b.Delete(ctx, env, metav1.DeleteOptions{}); err != nil {
		return s, err
	}
	_, err = b.AwaitPods(ctx, b.namespace, "", 0)
	return s, err
}

func (b *bench) timeColdCall(ctx context.Context, fn *v1.Function) (time.Duration, error) {
	if err := b.Create(ctx, b.namespace, fn); err != nil {
		return 0, err
	}
	if err := b.AwaitReady(ctx, fn); err != nil {
		return 0, err
	}
	request, err := b.Route(ctx, fn)
	if err != nil {
		return 0, err
	}
	// The pool is full, and the last function's pod has gone.
	if _, err := b.AwaitPods(ctx, b.namespace, "", poolSize); err != nil {
		return 0, err
	}
	if err := settle(ctx, 0); err != nil {
		return 0, err
	}
	unclaimed, err := b.AwaitPods(ctx, b.namespace, cluster.InPool(fn.Spec.Environment), poolSize)
	if err != nil {
		return 0, err
	}

	start := time.Now()
	reply := request.Do(ctx)
	took := time.Since(start)

	pod, isFirstCall := strings.CutPrefix(reply.Body, fn.Name+" 1 ")
	if !reply.Succeeded() || !isFirstCall || !slices.Contains(cluster.Names(unclaimed), pod) {
		return 0, fmt.Errorf("the reply is %v, want the first of %s, from one of the unclaimed pods %v", reply, fn.Name, cluster.Names(unclaimed))
	}
	// The claim must be on the pod before the Function goes, or the next sample could take that pod for a warm one.
	if _, err := b.AwaitPods(ctx, b.namespace, cluster.OfFunction(fn.Name), 1); err != nil {
		return 0, err
	}
	if err := b.Delete(ctx, fn, metav1.DeleteOptions{}); err != nil {
		return 0, err
	}
	_, err = b.AwaitPods(ctx, b.namespace, cluster.OfFunction(fn.Name), 0)
	return took, err
}
