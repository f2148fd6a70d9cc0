package consumer

import (
	"encoding/json"
	"errors"
	"net"
	"time"

	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

// serve takes the controllers' connections until the listener is closed.
func serve(listener net.Listener, all *triggers) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			// The process has run out of files, which passes as connections close.
			time.Sleep(time.Second)
			continue
		}
		go converse(conn, all)
	}
}

// converse ends with the connection. The triggers go on, so that they need no controller.
func converse(conn net.Conn, all *triggers) {
	defer conn.Close()
	f := all.follow()
	defer all.unfollow(f)
	send := func() error {
		_ = conn.SetWriteDeadline(time.Now().Add(subscription.Heartbeat)) // On a closed connection, the write fails.
		return json.NewEncoder(conn).Encode(all.takeUnsent(f))
	}
	// The first write includes the handshake, for which a stranger gets no more time than that.
	_ = conn.SetReadDeadline(time.Now().Add(subscription.Heartbeat))
	if send() != nil || conn.SetReadDeadline(time.Time{}) != nil {
		return
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for commands := json.NewDecoder(conn); ; {
			var command subscription.Command
			if commands.Decode(&command) != nil {
				return
			}
			all.obey(command)
		}
	}()
	for heartbeats := time.Tick(subscription.Heartbeat); ; {
		select {
		case <-ended:
			return
		case <-f.changed:
		case <-heartbeats:
		}
		if send() != nil {
			return
		}
	}
}
