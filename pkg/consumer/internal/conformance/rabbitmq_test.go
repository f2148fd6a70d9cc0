//go:build unix

package conformance

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	cert, port, dir, path := newCertificate(t), freePort(), t.TempDir(), program(t, "rabbitmq-server")
	must(t, os.WriteFile(filepath.Join(dir, "rabbitmq.conf"), fmt.Appendf(nil, `
listeners.tcp = none
listeners.ssl.1 = %s
ssl_options.certfile = %s
ssl_options.keyfile = %s
distribution.listener.interface = 127.0.0.1
default_user = %s
default_pass = %s
log.file = false
log.console = true
log.console.level = warning
`, addressOf(port), cert.certFile, cert.keyFile, username, password), 0o600))
	// Erlang would otherwise start a name server that outlives the test. Its schedulers would spin while they wait.
	env := []string{
		"HOME=" + dir, fmt.Sprint("ERL_EPMD_PORT=", freePort()), "ERL_EPMD_ADDRESS=127.0.0.1", fmt.Sprint("RABBITMQ_DIST_PORT=", freePort()), "RABBITMQ_NODENAME=test@localhost",
		"RABBITMQ_CONFIG_FILE=" + dir + "/rabbitmq.conf", "RABBITMQ_MNESIA_BASE=" + dir, "RABBITMQ_LOG_BASE=" + dir, "RABBITMQ_ENABLED_PLUGINS_FILE=" + dir + "/plugins",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
	}
	launch(t, env, program(t, "epmd"))
	var conn *amqp.Connection
	start := func() (stop func()) {
		stop = launch(t, env, path)
		await(t, "the server", func() (err error) {
			conn, err = amqp.DialTLS("amqps://"+url.UserPassword(username, password).String()+"@"+addressOf(port), cert.client.Clone())
			return err
		})
		return stop
	}
	stop := start()
	withChannel := func(use func(*amqp.Channel)) {
		channel := testutil.Must(conn.Channel())
		defer channel.Close()
		use(channel)
	}

	conform(t, &broker{
		secret: cert.secret(), isSlow: true,
		source: func(queue string) v1.EventSource {
			return v1.EventSource{RabbitMQ: &v1.RabbitMQSource{URL: "amqp://" + addressOf(port), Queue: queue}}
		},
		create: func(t *testing.T, queue string) {
			withChannel(func(c *amqp.Channel) {
				testutil.Must(c.QueueDeclare(queue, true, false, false, false, nil))
				must(t, errors.Join(c.ExchangeDeclare(queue, amqp.ExchangeFanout, true, false, false, false, nil), c.QueueBind(queue, "", queue, false, nil)))
			})
		},
		remove: func(_ *testing.T, queue string) {
			withChannel(func(c *amqp.Channel) { testutil.Must(c.QueueDelete(queue, false, false, false)) })
		},
		publish: func(t *testing.T, exchange string, messages ...message) {
			withChannel(func(c *amqp.Channel) {
				must(t, c.Confirm(false))
				var confirmations []*amqp.DeferredConfirmation
				for _, m := range messages {
					published := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: uuid.NewString(), Body: []byte(m.body), Headers: amqp.Table{}}
					for name, value := range m.headers {
						published.Headers[name] = value
					}
					confirmations = append(confirmations, testutil.Must(c.PublishWithDeferredConfirm(exchange, m.key, false, false, published)))
				}
				for _, confirmation := range confirmations {
					testutil.Check(t, "The confirmation", true, confirmation.Wait())
				}
			})
		},
		restart: func(_ *testing.T, meanwhile func()) { stop(); meanwhile(); stop = start() },
	}, nil)
}
