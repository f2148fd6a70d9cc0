package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
)

const bucketCount, bucketFleet = 4, 100

// buckets starts a second controller beside one that has all the buckets, and counts what each then does.
func buckets(ctx context.Context, b *bench) (err error) {
	election, err := b.Settings(ctx, "config-leader-election")
	if err != nil {
		return err
	}
	logging, err := b.Settings(ctx, "config-logging")
	if err != nil {
		return err
	}
	defer func() {
		ctx := context.WithoutCancel(ctx)
		err = errors.Join(err, b.ScaleComponent(ctx, "controller", 0), election.Restore(ctx), logging.Restore(ctx), b.ScaleComponent(ctx, "controller", 2))
	}()
	// By default a busy second's log lines are only sampled.
	if err := errors.Join(b.ScaleComponent(ctx, "controller", 0), election.Set(ctx, "buckets", fmt.Sprint(bucketCount)),
		logging.Set(ctx, "zap-logger-config", `{"sampling": null}`)); err != nil {
		return err
	}
	if _, err := b.shareAmong(ctx, 1); err != nil {
		return err
	}
	f := &fleet{bench: b}
	if err := errors.Join(b.Create(ctx, b.namespace, build.Environment(v1.RuntimeNode, poolSize)), f.grow(ctx, bucketFleet)); err != nil {
		return err
	}
	if err := f.timePause(ctx, "a handover of buckets", func() error {
		took, err := b.shareAmong(ctx, 2)
		fmt.Printf("A second controller had %d of %d buckets %.1f s after it was ready\n", bucketCount/2, bucketCount, took.Seconds())
		return err
	}); err != nil {
		return err
	}
	if err := f.grow(ctx, 2*bucketFleet); err != nil {
		return err
	}
	return b.judgeShares(ctx)
}

// shareAmong returns how long after the replicas were ready they had equal shares.
func (b *bench) shareAmong(ctx context.Context, replicas int32) (time.Duration, error) {
	if err := b.ScaleComponent(ctx, "controller", replicas); err != nil {
		return 0, err
	}
	start := time.Now()
	err := cluster.Await(ctx, "equal shares of the buckets", func() error {
		held := map[string]int32{}
		for i := range bucketCount {
			lease, err := b.Kube.CoordinationV1().Leases(cluster.SystemNamespace).Get(ctx, fmt.Sprintf("controller.%02d-of-%02d", i, bucketCount), metav1.GetOptions{})
			if err != nil {
				return err
			}
			held[ptr.Deref(lease.Spec.HolderIdentity, "")]++
		}
		for holder, n := range held {
			if holder == "" || n != bucketCount/replicas {
				return fmt.Errorf("the holders %v", held)
			}
		}
		return nil
	})
	return time.Since(start), err
}

// judgeShares counts the second hundred members in the logs, where only a key's leader reports a pass.
func (b *bench) judgeShares(ctx context.Context) error {
	pods, err := b.AwaitPods(ctx, cluster.SystemNamespace, cluster.OfComponent("controller"), 2)
	if err != nil {
		return err
	}
	member := regexp.MustCompile(b.namespace + `/member-1\d\d\b`)
	var shares []sets.Set[string]
	for _, pod := range pods {
		log, err := b.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
		if err != nil {
			return err
		}
		share := sets.New[string]()
		for line := range strings.Lines(string(log)) {
			if strings.Contains(line, "Reconcile succeeded") {
				share.Insert(member.FindAllString(line, 1)...)
			}
		}
		shares = append(shares, share)
	}
	first, second := shares[0].Len(), shares[1].Len()
	fmt.Printf("Of %d functions, one controller reconciled %d and the other %d\n", bucketFleet, first, second)
	return judge(min(first, second) >= bucketFleet/4 && first+second == bucketFleet && shares[0].Intersection(shares[1]).Len() == 0,
		"each function has one controller, and each controller at least a quarter of them")
}
