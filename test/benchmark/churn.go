package main

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const churnedMembers = 30

// churn is the short life of a tenant that uses every kind. Its namespace goes while its functions still run.
func churn(ctx context.Context, b *bench) error {
	image, err := cluster.AppImage()
	if err != nil {
		return err
	}
	secret, f := build.Secret("db", map[string]string{"value": "initial"}), &fleet{bench: b}
	reader, boxed := secretReader("reader", secret), build.Container("boxed", image)
	timer := build.TimeTrigger("timer", boxed.Name, build.EverySecond)
	request, err := b.deploy(ctx, reader, build.Environment(v1.RuntimeNode, 2), secret, boxed, timer)
	if err := errors.Join(err, f.grow(ctx, churnedMembers)); err != nil {
		return err
	}

	load := call.StartLoad(ctx, 2, request)
	defer load.Stop()
	for range 2 {
		if _, err := f.callNext(ctx); err != nil {
			return err
		}
	}
	if _, err := b.timeRefresh(ctx, request, secret, "rotated"); err != nil {
		return err
	}
	if err := b.Update(ctx, reader, func() { reader.Spec.Source = build.IndexJS("a syntax error") }); err != nil {
		return err
	}
	if err := b.AwaitFailure(ctx, reader, v1.ReasonLoadFailed, "SyntaxError"); err != nil {
		return err
	}
	canary := &v1.Canary{ObjectMeta: metav1.ObjectMeta{Name: "canary"}, Spec: v1.CanarySpec{
		HTTPTrigger: reader.Name, From: v1.Target{Name: reader.Name}, To: v1.Target{Name: boxed.Name}, Step: new(int32(50)),
		StepCriteria: v1.StepCriteria{Interval: "1s"},
	}}
	if err := errors.Join(b.Create(ctx, b.namespace, canary), b.AwaitReady(ctx, canary), b.Refresh(ctx, timer)); err != nil {
		return err
	}
	if failures := load.Stop(); len(failures) > 0 || timer.Status.LastSuccessTime == nil {
		return fmt.Errorf("want no failed call and a timer's run, got %v and %v", failures, timer.Status.LastSuccessTime)
	}
	return nil
}
