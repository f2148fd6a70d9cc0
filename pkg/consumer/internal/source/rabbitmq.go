package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// rabbitPublishers is how many messages can wait for the broker's confirmation at once.
const rabbitPublishers = 16

type rabbitSource struct {
	Config
	spec *v1.RabbitMQSource
	conn *amqp.Connection

	// channel consumes, and asking measures the lag. The client cannot tell apart the replies to two requests on one channel.
	channel, asking *amqp.Channel

	// unacknowledged counts the messages that the queue no longer counts as ready.
	unacknowledged atomic.Int64

	// A broker that is short of memory stops reading from connections that publish. On conn, that would also stop the
	// acknowledgements which free the memory.
	mu         sync.Mutex
	publishing *amqp.Connection

	// publishers has the free slots. Each has its own channel, so that a returned message is known to be its own.
	publishers chan *rabbitPublisher
}

type rabbitPublisher struct {
	channel *amqp.Channel
	returns chan amqp.Return
	closes  chan *amqp.Error
}

func openRabbitMQ(ctx context.Context, c Config) (Source, error) {
	r := &rabbitSource{Config: c, spec: c.Spec.Source.RabbitMQ, publishers: make(chan *rabbitPublisher, rabbitPublishers)}
	for range rabbitPublishers {
		r.publishers <- &rabbitPublisher{}
	}
	var err error
	if r.conn, err = r.dial(); err != nil {
		return nil, r.explain(err)
	}
	if r.channel, err = r.conn.Channel(); err == nil {
		err = r.channel.Qos(c.Window(), 0, false)
	}
	if err == nil {
		r.asking, err = r.conn.Channel()
	}
	if err != nil {
		r.Close(ctx)
		return nil, r.explain(err)
	}
	return r, nil
}

func (r *rabbitSource) dial() (*amqp.Connection, error) {
	address, err := r.address(r.spec.URL)
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "amqp" && parsed.Scheme != "amqps" {
		return nil, errBadURL
	}
	// The client would read files that a query names, from a pod that other triggers share.
	parsed.RawQuery = ""
	settings := amqp.Config{Heartbeat: max(r.Lease/2, 5*time.Second), Dial: amqp.DefaultDial(r.Lease), Properties: amqp.Table{"connection_name": r.DefaultGroup}}
	if settings.TLSClientConfig, err = r.tls(parsed.Scheme == "amqps"); err != nil {
		return nil, err
	} else if settings.TLSClientConfig != nil {
		parsed.Scheme = "amqps"
	}
	if username, password := r.login(); password != "" {
		parsed.User = url.UserPassword(cmp.Or(username, parsed.User.Username()), password)
	} else if parsed.User == nil && r.Secret[corev1.TLSCertKey] != nil {
		settings.SASL = []amqp.Authentication{&amqp.ExternalAuth{}}
	}
	return amqp.DialConfig(parsed.String(), settings)
}

// Run implements Source. It does not ask for room, because the broker holds it to the window.
func (r *rabbitSource) Run(ctx context.Context, sink Sink) error {
	deliveries, err := r.channel.ConsumeWithContext(ctx, r.spec.Queue, "", false, false, false, false, nil)
	if err != nil {
		return r.explain(err)
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case d, isOpen := <-deliveries:
			if !isOpen {
				return errors.New("the broker has ended the subscription")
			}
			r.unacknowledged.Add(1)
			sink.Put([]*Message{r.messageOf(&d)})
		}
	}
}

func (r *rabbitSource) messageOf(d *amqp.Delivery) *Message {
	// A hash of the content would make equal messages look like repeats of one.
	m := &Message{ID: cmp.Or(d.MessageId, rand.Text()), Type: "dev.stoke.rabbitmq.message", Topic: r.spec.Queue, Time: d.Timestamp, Body: d.Body, receipt: d.DeliveryTag}
	// On the default exchange the routing key is only the queue's name.
	if d.Exchange != "" {
		m.Key = d.RoutingKey
	}
	for name, value := range d.Headers {
		m.Headers = append(m.Headers, Header{name, textOfField(value)})
	}
	for name, value := range rabbitProperties(&d.ContentType, &d.ContentEncoding, &d.CorrelationId, &d.ReplyTo, &d.MessageId, &d.Type, &d.AppId) {
		if *value != "" {
			m.Headers = append(m.Headers, Header{name, *value})
		}
	}
	sortHeaders(m.Headers)
	return m
}

// rabbitProperties names the headers that stand for a message's properties.
func rabbitProperties(contentType, contentEncoding, correlationID, replyTo, messageID, kind, appID *string) map[string]*string {
	return map[string]*string{
		"content-type": contentType, "content-encoding": contentEncoding, "correlation-id": correlationID,
		"reply-to": replyTo, "message-id": messageID, "message-type": kind, "app-id": appID,
	}
}

func textOfField(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case []byte:
		return string(value)
	}
	if encoded, err := json.Marshal(value); err == nil {
		return string(encoded)
	}
	return fmt.Sprint(value)
}

// Ack implements Source.
func (r *rabbitSource) Ack(_ context.Context, messages []*Message) error {
	for _, m := range messages {
		if err := r.channel.Ack(m.receipt.(uint64), false); err != nil {
			return r.explain(err)
		}
		r.unacknowledged.Add(-1)
	}
	return nil
}

// Renew implements Source. A message is held for as long as its channel is open.
func (*rabbitSource) Renew(context.Context) error { return nil }

// Publish implements Source.
func (r *rabbitSource) Publish(ctx context.Context, queue string, m *Message) error {
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: m.Body, Headers: amqp.Table{}}
	properties := rabbitProperties(&message.ContentType, &message.ContentEncoding, &message.CorrelationId, &message.ReplyTo, &message.MessageId, &message.Type, &message.AppId)
	for _, header := range m.headersWithKey() {
		const maxShortString = 255
		switch property := properties[strings.ToLower(header.Name)]; {
		case property != nil && len(header.Value) <= maxShortString:
			*property = header.Value
		case header.Name == "CC" || header.Name == "BCC" || header.Name == "x-death" || len(header.Name) > maxShortString:
			// The broker acts on these, and refuses them as text.
		default:
			message.Headers[header.Name] = header.Value
		}
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case p := <-r.publishers:
		defer func() { r.publishers <- p }()
		return r.publishWith(ctx, p, queue, message)
	}
}

func (r *rabbitSource) publishWith(ctx context.Context, p *rabbitPublisher, queue string, message amqp.Publishing) error {
	if err := r.prepare(p); err != nil {
		return r.explain(err)
	}
	// Only the end of the connection interrupts a write that the broker does not read.
	defer context.AfterFunc(ctx, r.closePublishing)()
	confirmation, err := p.channel.PublishWithDeferredConfirmWithContext(ctx, "", queue, true, false, message)
	if err != nil {
		return r.explain(err)
	}
	// The broker returns a message, or closes the channel, before the confirmation comes.
	isStored := confirmation.Wait()
	select {
	case _, isReturned := <-p.returns:
		if isReturned {
			return missing("queue", queue)
		}
	default:
	}
	if isStored {
		return nil
	} else if !p.channel.IsClosed() {
		return fmt.Errorf("the queue %q takes no more messages", queue)
	}
	cause := cmp.Or(<-p.closes, amqp.ErrClosed)
	if cause.Code == amqp.PreconditionFailed {
		return rejected(cause)
	}
	return r.explain(cause)
}

// prepare opens the publisher's channel, and the connection, unless they are open.
func (r *rabbitSource) prepare(p *rabbitPublisher) (err error) {
	if p.channel != nil && !p.channel.IsClosed() {
		return nil
	}
	r.mu.Lock()
	if r.publishing == nil || r.publishing.IsClosed() {
		r.publishing, err = r.dial()
	}
	conn := r.publishing
	r.mu.Unlock()
	if err != nil {
		return err
	}
	channel, err := conn.Channel()
	if err == nil {
		err = channel.Confirm(false)
	}
	if err == nil {
		*p = rabbitPublisher{channel, channel.NotifyReturn(make(chan amqp.Return, 1)), channel.NotifyClose(make(chan *amqp.Error, 1))}
	}
	return err
}

func (r *rabbitSource) closePublishing() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.publishing != nil {
		_ = r.publishing.CloseDeadline(time.Now().Add(r.Lease / 10)) // It is closed either way.
	}
}

// Lag implements Source.
func (r *rabbitSource) Lag(context.Context) (int64, error) {
	defer r.closeAfterALease().Stop()
	queue, err := r.asking.QueueDeclarePassive(r.spec.Queue, false, false, false, false, nil)
	return int64(queue.Messages) + r.unacknowledged.Load(), r.explain(err)
}

// Close implements Source.
func (r *rabbitSource) Close(context.Context) {
	r.closePublishing()
	defer r.closeAfterALease().Stop()
	// A connection that closes first may drop the channel's last acknowledgements.
	if r.channel != nil {
		r.channel.Close()
	}
	r.conn.Close()
}

// closeAfterALease bounds a request, since the client's take no context.
func (r *rabbitSource) closeAfterALease() *time.Timer {
	return time.AfterFunc(r.Lease, func() { _ = r.conn.CloseDeadline(time.Now()) })
}

func (r *rabbitSource) explain(err error) error {
	switch failure, ok := errors.AsType[*amqp.Error](err); {
	case !ok:
		return err
	case isAny(err, amqp.ErrCredentials, amqp.ErrSASL) || strings.Contains(failure.Reason, "Login was refused"):
		return refused(err)
	case failure.Code == amqp.NotFound:
		return missing("queue", r.spec.Queue)
	case failure.Code == amqp.AccessRefused || failure.Code == amqp.NotAllowed:
		return denied(err)
	default:
		return err
	}
}
