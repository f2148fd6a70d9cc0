package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/broker"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	targetEventShare     = 0.5
	targetBatchShare     = 5
	targetEventWakeRatio = 1.0 / 20
	maxConsumerMiB       = 20
	maxTriggerMiB        = 0.5

	eventRounds   = 3
	singleEvents  = 15_000
	batchedEvents = 150_000
	hugeBacklog   = 1_000_000
	eventKeys     = 1000
	moreTriggers  = 100

	directCalls = "calls through the gateway"
)

// order is a message's body.
var order = `{"order":1042,"customer":"` + strings.Repeat("c", 70) + `"}`

func orders(count int) []broker.Message {
	messages := make([]broker.Message, count)
	for i := range messages {
		messages[i] = broker.Message{Key: strconv.Itoa(i % eventKeys), Body: order}
	}
	return messages
}

type namedBroker struct {
	name string
	broker.Broker
}

// events has the brokers on the same node as everything else, so their work counts against the rates.
func events(ctx context.Context, b *bench) error {
	nats, err := broker.StartNATS(ctx, b.Cluster, b.namespace)
	if err != nil {
		return err
	}
	defer nats.Close()
	kafka, err := broker.StartKafka(ctx, b.Cluster, b.namespace)
	if err != nil {
		return err
	}
	defer kafka.Close()
	counter, _, err := b.deployAsync(ctx, "counter")
	if err != nil {
		return err
	}
	brokers := []namedBroker{{"NATS", nats}, {"Kafka", kafka}}
	for _, measure := range []func() ([]figure, error){
		func() ([]figure, error) { return b.measureIdleTriggers(ctx, brokers) },
		func() ([]figure, error) { return b.measureEventRates(ctx, brokers, counter) },
		func() ([]figure, error) { return b.measureEventWakes(ctx, nats) },
		func() ([]figure, error) { return b.measureEventBacklog(ctx, kafka) },
	} {
		figures, failure := measure()
		if failure != nil {
			return errors.Join(err, failure)
		}
		err = errors.Join(err, b.record(figures...))
	}
	return err
}

func (b *bench) subscribe(ctx context.Context, triggers ...*v1.EventTrigger) error {
	for _, t := range triggers {
		if err := b.Create(ctx, b.namespace, t); err != nil {
			return err
		}
	}
	for _, t := range triggers {
		if err := b.AwaitReady(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) unsubscribe(ctx context.Context, triggers ...*v1.EventTrigger) (err error) {
	for _, t := range triggers {
		err = errors.Join(err, b.Delete(ctx, t, metav1.DeleteOptions{}))
	}
	return err
}

func (b *bench) consumerMemory(ctx context.Context) (float64, error) {
	if err := settle(ctx, restTime); err != nil {
		return 0, err
	}
	return b.mostMemory(ctx, b.namespace, cluster.Consumers, "consumer")
}

// measureIdleTriggers leaves its first trigger, so that the consumer's pod stays for the other measurements.
func (b *bench) measureIdleTriggers(ctx context.Context, brokers []namedBroker) ([]figure, error) {
	var triggers []*v1.EventTrigger
	for i := range 1 + moreTriggers {
		triggers = append(triggers, build.EventTrigger(fmt.Sprint("idle-", i), "counter", brokers[(i+1)%2].Source("idle", v1.StartLatest)))
	}
	if err := errors.Join(brokers[0].Publish(ctx, "idle"), brokers[1].Publish(ctx, "idle"), b.subscribe(ctx, triggers[0])); err != nil {
		return nil, err
	}
	one, err := b.consumerMemory(ctx)
	if err == nil {
		err = b.subscribe(ctx, triggers[1:]...)
	}
	if err != nil {
		return nil, err
	}
	all, err := b.consumerMemory(ctx)
	return []figure{
		within("A consumer with one idle trigger", inMiB, one, maxConsumerMiB),
		within("Each of 100 more", inKiB, (all-one)/moreTriggers*1024, maxTriggerMiB*1024),
	}, errors.Join(err, b.unsubscribe(ctx, triggers[1:]...))
}

// measureEventRates has each round read the same backlog as a new group.
func (b *bench) measureEventRates(ctx context.Context, brokers []namedBroker, counter call.Request) (figures []figure, _ error) {
	kinds := []struct {
		name, topic string
		count       int
		size        int32
		target      float64
	}{{"one at a time", "single", singleEvents, 1, targetEventShare}, {"in batches of 100", "batched", batchedEvents, 100, targetBatchShare}}
	for _, from := range brokers {
		for _, kind := range kinds {
			if err := from.Publish(ctx, kind.topic, orders(kind.count)...); err != nil {
				return nil, err
			}
			figures = append(figures, figure{name: fmt.Sprintf("Events from %s, %s", from.name, kind.name), unit: perSecond, of: directCalls, target: kind.target})
		}
	}
	var direct []float64
	rates := make([][]float64, len(figures))
	for round := range eventRounds {
		for i := range figures {
			from, kind := brokers[i/len(kinds)], kinds[i%len(kinds)]
			baseline, err := wrk(ctx, counter.Post("/events", order))
			if err != nil {
				return nil, err
			}
			t := build.EventTrigger(fmt.Sprint("rate-", round, "-", i), "counter", from.Source(kind.topic, v1.StartEarliest))
			t.Spec.Path, t.Spec.Batch.Size = "/events", &kind.size
			rate, err := b.timeBacklog(ctx, t, counter, kind.count)
			if err != nil {
				return nil, err
			}
			log.Printf("%s: %.0f a second", figures[i].name, rate)
			direct, rates[i] = append(direct, baseline), append(rates[i], rate)
		}
	}
	for i := range figures {
		figures[i].value, figures[i].baseline = medianRate(rates[i]), medianRate(direct)
	}
	return figures, nil
}

// timeBacklog goes by the function's own clock, from its first event to its last.
func (b *bench) timeBacklog(ctx context.Context, t *v1.EventTrigger, counter call.Request, want int) (float64, error) {
	// wrk's last calls may still be on their way.
	if err := settle(ctx, 0); err != nil {
		return 0, err
	}
	counter.Get("/events?reset").Do(ctx)
	if err := b.Create(ctx, b.namespace, t); err != nil {
		return 0, err
	}
	var count int
	var seconds float64
	err := cluster.Await(ctx, "every event", func() error {
		if _, err := fmt.Sscan(counter.Get("/events").Do(ctx).Body, &count, &seconds); err != nil || count < want {
			return errors.Join(fmt.Errorf("%d have come", count), err)
		}
		return nil
	})
	if err == nil && count != want {
		err = fmt.Errorf("%d events came of %d messages", count, want)
	}
	return float64(count) / seconds, errors.Join(err, b.unsubscribe(ctx, t))
}

// remembersArrival answers with the time of its first call, in microseconds of this machine's clock.
const remembersArrival = `let first; export default () => String(first ??= Math.round((performance.timeOrigin + performance.now()) * 1000));`

func (b *bench) measureEventWakes(ctx context.Context, from broker.Broker) ([]figure, error) {
	if err := b.Create(ctx, b.namespace, build.Environment(v1.RuntimeNode, poolSize)); err != nil {
		return nil, err
	}
	wakes, err := measure("From a publish until a sleeping function has the event", b.baselineSamples, func(i int) (time.Duration, error) {
		return b.timeEventWake(ctx, from, build.Cold(build.Node(fmt.Sprint("sleeper-", i), remembersArrival)))
	})
	if err != nil {
		return nil, err
	}
	baseline, err := b.measureDeploymentStarts(ctx)
	return []figure{wakes.against(baseline, targetEventWakeRatio)}, err
}

func (b *bench) timeEventWake(ctx context.Context, from broker.Broker, fn *v1.Function) (time.Duration, error) {
	request, err := b.deploy(ctx, fn)
	if err != nil {
		return 0, err
	}
	t := build.EventTrigger(fn.Name, fn.Name, from.Source(fn.Name, v1.StartLatest))
	if err := errors.Join(from.Publish(ctx, fn.Name), b.subscribe(ctx, t)); err != nil {
		return 0, err
	}
	if _, err := b.AwaitPods(ctx, b.namespace, cluster.InPool(fn.Spec.Environment), poolSize); err != nil {
		return 0, err
	}
	if err := settle(ctx, 0); err != nil {
		return 0, err
	}
	if pods, err := b.Pods(ctx, b.namespace, cluster.OfFunction(fn.Name)); err != nil || len(pods) > 0 {
		return 0, errors.Join(errors.New("the function is not asleep"), err)
	}

	published := time.Now()
	if err := from.Publish(ctx, fn.Name, broker.Message{Key: "k", Body: order}); err != nil {
		return 0, err
	}
	// Asking the API server at once would take CPU from the wake.
	time.Sleep(200 * time.Millisecond)
	if _, err := b.AwaitPods(ctx, b.namespace, cluster.OfFunction(fn.Name), 1); err != nil {
		return 0, err
	}
	microseconds, err := strconv.ParseInt(request.Do(ctx).Body, 10, 64)
	return time.UnixMicro(microseconds).Sub(published), errors.Join(err, b.unsubscribe(ctx, t), b.Delete(ctx, fn, metav1.DeleteOptions{}))
}

// measureEventBacklog gives each backlog a new consumer, and a function that takes a second.
func (b *bench) measureEventBacklog(ctx context.Context, from broker.Broker) ([]figure, error) {
	if err := b.unsubscribe(ctx, &v1.EventTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: "idle-0"}}); err != nil {
		return nil, err
	}
	if err := from.Publish(ctx, "huge", orders(hugeBacklog)...); err != nil {
		return nil, err
	}
	var memory []float64
	for _, topic := range []string{"batched", "huge"} {
		if _, err := b.AwaitPods(ctx, b.namespace, cluster.Consumers, 0); err != nil {
			return nil, err
		}
		t := build.EventTrigger("backlog-"+topic, "counter", from.Source(topic, v1.StartEarliest))
		t.Spec.Path = slowCall
		if err := b.subscribe(ctx, t); err != nil {
			return nil, err
		}
		mebibytes, err := b.consumerMemory(ctx)
		if err = errors.Join(err, b.unsubscribe(ctx, t)); err != nil {
			return nil, err
		}
		memory = append(memory, mebibytes)
	}
	return []figure{{name: "A consumer under a backlog of a million", unit: inMiB, value: memory[1], baseline: memory[0], of: "one under 150,000", target: targetBacklogGrowth}}, nil
}
