package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"stoke.dev/stoke/test/internal/cluster"
)

// duringResyncs keeps changing a default that is in every ServerlessService's status, so each pass writes.
func (f *fleet) duringResyncs(ctx context.Context, do func() error) error {
	autoscaler, err := f.Settings(ctx, "config-autoscaler")
	if err != nil {
		return err
	}

	editing, stop := context.WithCancel(ctx)
	var editor errgroup.Group
	editor.Go(func() (err error) {
		for depth := 2000; err == nil && settle(editing, 0) == nil; depth++ {
			err = autoscaler.Set(ctx, "queue-depth", fmt.Sprint(depth))
		}
		return err
	})
	err = errors.Join(settle(ctx, settleTime), f.expectResync(ctx), do())
	stop()
	return errors.Join(err, editor.Wait(), autoscaler.Restore(ctx), f.awaitQuiet(ctx))
}

func (f *fleet) expectResync(ctx context.Context) error {
	keys, err := f.queuedKeys(ctx)
	if err == nil && keys == 0 {
		return errors.New("the edit has started no resync")
	}
	return err
}

func (f *fleet) awaitQuiet(ctx context.Context) error {
	for {
		if err := settle(ctx, settleTime); err != nil {
			return err
		}
		if keys, err := f.queuedKeys(ctx); err != nil || keys == 0 {
			return err
		}
	}
}

// queuedKeys counts what waits in the controllers' lanes and work queues.
func (b *bench) queuedKeys(ctx context.Context) (keys float64, _ error) {
	pods, err := b.Pods(ctx, cluster.SystemNamespace, cluster.OfComponent("controller"))
	if err != nil {
		return 0, err
	}
	for _, pod := range pods {
		metrics, err := scrape(ctx, &pod)
		if err != nil {
			return 0, err
		}
		for name, value := range metrics {
			if strings.HasPrefix(name, "kn_workqueue_depth{") {
				keys += value
			}
		}
	}
	return keys, nil
}
