package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	deploymentStart = "a plain Deployment's start"

	baselineName   = "plain"
	baselinePort   = "8080"
	baselineServer = `require("http").createServer((req, res) => res.end("` + baselineName + `")).listen(` + baselinePort + `)`

	replyPollInterval = 2 * time.Millisecond
)

// measureDeploymentStarts gives Kubernetes its best case: the image is on the node, and no probe, Service
// or autoscaler is waited for.
func (b *bench) measureDeploymentStarts(ctx context.Context) (series, error) {
	if err := b.createBaseline(ctx, 0); err != nil {
		return series{}, err
	}
	return measure("Deployment, 0 to 1", b.baselineSamples, func(int) (time.Duration, error) { return b.timeDeploymentStart(ctx, 0) })
}

func (b *bench) createBaseline(ctx context.Context, replicas int32) error {
	image, err := b.RuntimeImage(ctx, v1.RuntimeNode)
	if err != nil {
		return err
	}
	return b.Create(ctx, b.namespace, build.Deployment(baselineName, replicas, image, "node", "--eval", baselineServer))
}

func (b *bench) timeDeploymentStart(ctx context.Context, offset time.Duration) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Patience)
	defer cancel()
	selector := cluster.OfApp(baselineName)
	pods, err := b.Kube.CoreV1().Pods(b.namespace).Watch(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return 0, err
	}
	defer pods.Stop()
	if err := settle(ctx, offset); err != nil {
		return 0, err
	}

	start := time.Now()
	if err := b.scaleBaseline(ctx, 1); err != nil {
		return 0, err
	}
	if err := awaitFirstReply(ctx, pods); err != nil {
		return 0, err
	}
	took := time.Since(start)

	if err := b.scaleBaseline(ctx, 0); err != nil {
		return 0, err
	}
	_, err = b.AwaitPods(ctx, b.namespace, selector, 0)
	return took, err
}

func (b *bench) scaleBaseline(ctx context.Context, replicas int32) error {
	_, err := b.Kube.AppsV1().Deployments(b.namespace).UpdateScale(ctx, baselineName, &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: baselineName},
		Spec:       autoscalingv1.ScaleSpec{Replicas: replicas},
	}, metav1.UpdateOptions{})
	return err
}

func awaitFirstReply(ctx context.Context, pods watch.Interface) error {
	for event := range pods.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok || pod.Status.PodIP == "" {
			continue
		}
		request := call.Request{Address: net.JoinHostPort(pod.Status.PodIP, baselinePort)}
		for {
			reply := request.Do(ctx)
			if reply.Succeeded() {
				return nil
			}
			if ctx.Err() != nil {
				return fmt.Errorf("the pod never answered: %v", reply)
			}
			time.Sleep(replyPollInterval)
		}
	}
	return errors.New("the watch ended before a pod had an address")
}
