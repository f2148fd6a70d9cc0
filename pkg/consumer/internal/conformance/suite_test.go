//go:build unix

package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

// conform runs the suite, and then the tests that are only for this broker. The restart comes last, and alone.
func conform(t *testing.T, b *broker, own map[string]func(*testing.T, *broker)) {
	tests := map[string]func(*testing.T, *broker){
		"WhatWaitsArrives": whatWaitsArrives, "JoinAndLeave": joinAndLeave, "Kill": kill, "OddMessages": oddMessages, "MissingFunction": missingFunction,
		"DeadLetterTopic": deadLetterTopic, "KeysAndReplies": keysAndReplies, "Password": rotatePassword, "TopicMadeAgain": topicMadeAgain,
	}
	maps.Copy(tests, own)
	t.Run("Together", func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, b)
			})
		}
	})
	if b.restart != nil {
		t.Run("Restart", func(t *testing.T) { restart(t, b) })
	}
}

func (b *broker) scaled(count int) int {
	if b.isSlow {
		return count / 10
	}
	return count
}

// whatWaitsArrives is for a trigger that was ready but never had a message, and was then deleted and applied again.
func whatWaitsArrives(t *testing.T, b *broker) {
	tr, f := b.newTrigger(t), newFunction(t, nil)
	tr.start(f).awaitReady().stop()
	messages := tr.send(numbered("k", 10, b.scaled(100))...)

	tr.sub.Since, tr.sub.IsPaused = time.Now().Add(time.Second), true
	tr.start(f).awaitReport("the lag", func(r *subscription.Report) bool { return r.Lag == int64(len(messages)) }).stop()
	testutil.Check(t, "The calls of a paused trigger", 0, len(f.received()))

	tr.sub.IsPaused = false
	c := tr.start(f)
	f.awaitAll(t, messages)
	c.awaitDone()
	f.checkNoRepeats(t)
}

// joinAndLeave holds one call for longer than any lease, while later messages finish and a second consumer takes over.
func joinAndLeave(t *testing.T, b *broker) {
	tr := b.newTrigger(t)
	tr.sub.Spec.MaxInFlight = new(int32(4))
	f := newFunction(t, func(e received, _ http.Header) (int, string) {
		if time.Sleep(lease / 5); e.body == "k0/0" {
			time.Sleep(3 * lease)
		}
		return http.StatusOK, ""
	})
	first := tr.start(f).awaitReady()
	messages := tr.send(numbered("k", 20, 3)...)
	f.awaitCalls(t, 8)
	second := tr.start(f).awaitReady()
	f.awaitCalls(t, 30)
	first.stop()
	f.awaitAll(t, messages)
	second.awaitDone()
	f.checkNoRepeats(t)
}

func kill(t *testing.T, b *broker) {
	tr, hang := b.newTrigger(t), make(chan struct{})
	doomed := newFunction(t, func(received, http.Header) (int, string) { <-hang; return http.StatusOK, "" })
	defer close(hang)
	messages := tr.send(numbered("k", 2, 10)...)
	killChild := tr.startChild(doomed)
	doomed.awaitCalls(t, 1)
	killChild()
	messages = append(messages, tr.send(message{key: "k0", body: "k0/10"})...)

	f := newFunction(t, nil)
	tr.start(f)
	if f.awaitAll(t, messages); !b.reordersLapsed {
		b.checkOrder(t, f.received())
	}
	if cut := doomed.received()[0]; !slices.ContainsFunc(f.received(), func(e received) bool { return e.id == cut.id && e.body == cut.body }) {
		t.Errorf("%q did not come again with the ID %q", cut.body, cut.id)
	}
}

// checkOrder allows an event to be repeated, but only before the next of its key.
func (b *broker) checkOrder(t *testing.T, events []received) {
	t.Helper()
	last := map[string]int{}
	for _, e := range events {
		key, text, _ := strings.Cut(e.body, "/")
		n := testutil.Must(strconv.Atoi(text))
		if previous, isKnown := last[key]; !b.hasNoKeys && (isKnown && n != previous && n != previous+1 || !isKnown && n != 0) {
			t.Fatalf("%s came after number %d", e.body, previous)
		}
		last[key] = n
	}
}

func oddMessages(t *testing.T, b *broker) {
	const brokenEvent, traceparent = `{"specversion": "1.0", "id": `, "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	tr, oversized := b.newTrigger(t), strings.Repeat("x", 200<<10)
	f := newFunction(t, func(e received, _ http.Header) (int, string) {
		return cmp.Or(map[string]int{"poison": http.StatusInternalServerError, oversized: http.StatusRequestEntityTooLarge}[e.body], http.StatusOK), ""
	})
	delivered := []message{{body: "first"}, {body: "poison"}, {body: oversized}, {body: `{ "é" : 1 }`}}
	wantDead := map[string]string{"poison": "the target replied 500 Internal Server Error", oversized: "the target replied 413 Request Entity Too Large"}
	if !b.takesOnlyText {
		delivered = append(delivered, message{body: ""}, message{body: "\x00\xff\r\n"})
	}
	if !b.hasNoHeaders {
		delivered = append(delivered,
			message{body: "traced", headers: map[string]string{"traceparent": traceparent, "Host": "other", "tenant": "a b"}},
			message{body: "event", headers: map[string]string{"ce_specversion": "1.0", "ce_id": "own", "ce_source": "/shop", "ce_type": "order.paid"}})
		tr.send(message{key: "k", body: brokenEvent, headers: map[string]string{"content-type": "application/cloudevents+json"}})
		wantDead[brokenEvent] = "the message is not a valid CloudEvent: its body is not a JSON object"
	}
	delivered = append(delivered, message{body: "last"})
	for i := range delivered {
		delivered[i].key = "k"
	}
	c := tr.start(f)
	f.awaitAll(t, tr.send(delivered...))
	c.awaitDone().stop()
	testutil.Check(t, "The dead letters", wantDead, f.deadLetters)

	var poison []string
	for _, e := range f.received() {
		switch e.body {
		case "poison":
			poison = append(poison, fmt.Sprint(e.attempt, e.id))
		case "traced":
			testutil.Check(t, "The headers", []string{traceparent, "a b", "Host=other"}, []string{e.header.Get("Traceparent"), e.header.Get("Tenant"), e.header.Get(stoke.EscapedHeadersHeader)})
		case "event":
			testutil.Check(t, "The attributes", "own /shop order.paid", e.id+" "+e.header.Get("Ce-Source")+" "+e.header.Get("Ce-Type"))
		}
	}
	id := poison[0][1:]
	testutil.Check(t, "The attempts and IDs", []string{"1" + id, "2" + id, "3" + id}, poison)
}

func missingFunction(t *testing.T, b *broker) {
	tr, f := b.newTrigger(t), newFunction(t, nil)
	tr.sub.Spec.Retry.Attempts = new(int32(1))
	f.isMissing.Store(true)
	messages := tr.send(numbered("k", 2, 3)...)
	c := tr.start(f).awaitReason(v1.ReasonTargetUnavailable)
	f.isMissing.Store(false)
	f.awaitAll(t, messages)
	c.awaitReady().awaitDone().stop()
	for _, e := range f.received() {
		testutil.Check(t, "The attempt", 1, e.attempt)
	}
	testutil.Check(t, "The dead letters", 0, len(f.deadLetters))
}

// deadLetterTopic cannot be written at first. The next consumer must then get the message again, and no other.
func deadLetterTopic(t *testing.T, b *broker) {
	tr, dead := b.newTrigger(t), b.triggerOn(t, b.newTopic())
	if tr.sub.Spec.DeadLetter.Topic = dead.topic; b.block != nil {
		b.block(t, dead.topic)
	}
	if tr.sub.Spec.Source.NATS != nil {
		tr.sub.Spec.DeadLetter.Topic += ".failed"
	}
	f := newFunction(t, func(e received, _ http.Header) (int, string) {
		return cmp.Or(map[string]int{"bad": http.StatusBadRequest}[e.body], http.StatusOK), ""
	})
	messages := tr.send(append([]message{{key: "b", body: "bad", headers: map[string]string{"tenant": "a"}}}, numbered("k", 8, 1)...)...)
	c := tr.start(f).awaitReason(v1.ReasonDeadLetterFailed)
	f.awaitAll(t, messages)
	c.stop()

	c = tr.start(f).awaitReason(v1.ReasonDeadLetterFailed)
	b.create(t, dead.topic)
	c.awaitReady().awaitDone()
	want := map[string]int{"bad": 2}
	for _, m := range messages[1:] {
		want[m.body] = 1
	}
	testutil.Check(t, "The calls", want, f.counts())

	reader := newFunction(t, nil)
	dead.start(reader)
	reader.awaitAll(t, messages[:1])
	if got := reader.received()[0].header; !b.hasNoHeaders {
		testutil.Check(t, "The dead letter's headers", []string{"a", "the target replied 400 Bad Request"}, []string{got.Get("Tenant"), got.Get("Stoke-Error")})
	}
}

// heavy lets one test at a time use much CPU. Several would keep the others from renewing their leases.
var heavy sync.Mutex

func keysAndReplies(t *testing.T, b *broker) {
	heavy.Lock()
	defer heavy.Unlock()
	tr, replies := b.newTrigger(t), b.newTrigger(t)
	if tr.sub.Spec.Reply.Topic = replies.topic; tr.sub.Spec.Source.NATS != nil {
		tr.sub.Spec.Reply.Topic += ".done"
	}
	each := b.scaled(100)
	if b.hasNoKeys {
		each = 2
	}
	messages := tr.send(numbered("k", b.scaled(100), each)...)
	f := newFunction(t, func(e received, header http.Header) (int, string) {
		if time.Sleep(time.Millisecond); e.attempt == 1 && xxhash.Sum64String(e.body)%20 == 0 {
			return http.StatusInternalServerError, "try again"
		}
		header.Set("Content-Type", "text/x-reply")
		return http.StatusOK, e.body
	})
	reader := newFunction(t, nil)
	c := tr.start(f)
	replies.start(reader)
	reader.awaitAll(t, messages)
	c.awaitDone().stop()

	b.checkOrder(t, f.received())
	b.checkOrder(t, reader.received())
	if retries := len(f.received()) - len(messages); retries == 0 || f.mostActive < 2 {
		t.Errorf("There were %d retries, and %d calls at once; want some of each", retries, f.mostActive)
	}
	for _, e := range reader.received() {
		if key, _, _ := strings.Cut(e.body, "/"); !b.hasNoKeys && (!strings.HasSuffix(e.key, key) || e.header.Get("Content-Type") != "text/x-reply") {
			t.Fatalf("The reply %q has the key %q and the type %q", e.body, e.key, e.header.Get("Content-Type"))
		}
	}
}

// rotatePassword replaces the subscription under load, as a changed Secret does, first with a wrong password.
func rotatePassword(t *testing.T, b *broker) {
	if b.takesAnyPassword {
		t.Skip("The server checks no password")
	}
	tr := b.newTrigger(t)
	f := newFunction(t, func(received, http.Header) (int, string) { time.Sleep(20 * time.Millisecond); return http.StatusOK, "" })
	tr.sub.Spec.MaxInFlight = new(int32(5))
	messages := tr.send(numbered("k", 5, 40)...)
	c := tr.start(f)
	f.awaitCalls(t, 20)
	c.stop()

	tr.sub.Secret["password"] = []byte("a wrong guess")
	tr.start(f).awaitReason(v1.ReasonCredentialsRefused).stop()
	tr.sub.Secret = b.secret
	c = tr.start(f)
	f.awaitAll(t, messages)
	c.awaitDone()
	f.checkNoRepeats(t)
	b.checkOrder(t, f.received())
}

func topicMadeAgain(t *testing.T, b *broker) {
	tr, f := b.newTrigger(t), newFunction(t, nil)
	c := tr.start(f)
	f.awaitAll(t, tr.send(numbered("old", 2, 5)...))
	c.awaitDone()
	b.remove(t, tr.topic)
	// In Redis a key that is missing is one that is empty.
	if tr.sub.Spec.Source.Redis == nil {
		c.awaitReason(v1.ReasonTopicMissing)
		b.create(t, tr.topic)
	}
	f.awaitAll(t, tr.send(numbered("new", 2, 3)...))
	c.awaitReady()

	ids := sets.New[string]()
	for _, e := range f.received() {
		ids.Insert(e.id)
	}
	testutil.Check(t, "The number of IDs", 16, len(ids))
}

func restart(t *testing.T, b *broker) {
	tr := b.newTrigger(t)
	f := newFunction(t, func(received, http.Header) (int, string) {
		time.Sleep(100 * time.Millisecond)
		return http.StatusOK, ""
	})
	tr.sub.Spec.MaxInFlight = new(int32(2))
	messages := tr.send(numbered("k", 2, 20)...)
	c := tr.start(f)
	f.awaitCalls(t, 4)
	b.restart(t, func() { c.awaitReason(v1.ReasonConnectionFailed) })
	f.awaitAll(t, append(messages, tr.send(numbered("later", 2, 2)...)...))
	c.awaitReady().awaitDone()
}

// startsWhereAsked is for the brokers that keep a message after it has been read.
func startsWhereAsked(t *testing.T, b *broker) {
	tr := b.newTrigger(t)
	before := tr.send(message{key: "k", body: "before"})
	published := time.Now()
	await(t, "a later millisecond", func() error {
		if tr.sub.Since = time.Now(); tr.sub.Since.Sub(published) < 2*time.Millisecond {
			return errors.New("it is the same")
		}
		return nil
	})
	after := tr.send(message{key: "k", body: "after"})

	latest, earliest := newFunction(t, nil), newFunction(t, nil)
	tr.start(latest)
	latest.awaitAll(t, after)
	testutil.Check(t, "The calls from Latest", map[string]int{"after": 1}, latest.counts())

	tr.sub.DefaultGroup, tr.sub.Spec.Source = "stoke_other", *tr.sub.Spec.Source.DeepCopy()
	switch s := tr.sub.Spec.Source; {
	case s.Kafka != nil:
		s.Kafka.Start = v1.StartEarliest
	case s.NATS != nil:
		s.NATS.Start = v1.StartEarliest
	default:
		s.Redis.Start = v1.StartEarliest
	}
	tr.start(earliest)
	earliest.awaitAll(t, append(before, after...))
}
