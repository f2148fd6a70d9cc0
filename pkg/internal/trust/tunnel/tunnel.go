// Package tunnel carries a user's HTTP calls to a gateway inside a WebSocket. The API server's Service proxy would
// otherwise drop the Authorization header, replace the Host and rewrite the links in a page.
package tunnel

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
)

const (
	// PathByName and PathByRoute open a tunnel, on the gateways' API. They are two paths because the Service proxy
	// drops the query of an upgrade.
	PathByName  = "/v1/tunnel/by-name"
	PathByRoute = "/v1/tunnel/by-route"

	// Protocol is the WebSocket's subprotocol. Its binary messages are the bytes of one HTTP/1.1 connection.
	Protocol = "http.v1.stoke.dev"
)

// Serve upgrades a request, and has the server handle what comes through it. It returns when either side has closed.
func Serve(w http.ResponseWriter, r *http.Request, server *http.Server) {
	socket, err := (&websocket.Upgrader{Subprotocols: []string{Protocol}}).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has already sent an error reply.
	}
	conn, closed := Open(socket)
	_ = server.Serve(&oneConnection{conn: conn, address: socket.LocalAddr(), closed: closed}) // It ends when the connection does.
}

// Open returns the connection that a WebSocket carries. net/http expects to read again after a read deadline has passed,
// which a WebSocket does not allow, so the data is relayed through a pipe.
func Open(socket *websocket.Conn) (_ net.Conn, closed <-chan struct{}) {
	near, far := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer far.Close()
		for {
			_, message, err := socket.NextReader()
			if err == nil {
				_, err = io.Copy(far, message)
			}
			if err != nil {
				return
			}
		}
	}()
	go func() {
		defer close(done)
		defer socket.Close()
		defer far.Close()
		_, _ = io.Copy(messageWriter{socket}, far) // Whichever side has ended, the other sees it by the close.
	}()
	return addressed{near, socket.RemoteAddr()}, done
}

type messageWriter struct{ socket *websocket.Conn }

func (w messageWriter) Write(p []byte) (int, error) {
	return len(p), w.socket.WriteMessage(websocket.BinaryMessage, p)
}

// addressed gives a pipe the address of the WebSocket's peer.
type addressed struct {
	net.Conn
	remote net.Addr
}

func (c addressed) RemoteAddr() net.Addr { return c.remote }

// oneConnection is a listener that lasts as long as its only connection.
type oneConnection struct {
	conn    net.Conn
	address net.Addr
	closed  <-chan struct{}
	once    sync.Once
}

func (l *oneConnection) Accept() (conn net.Conn, _ error) {
	if l.once.Do(func() { conn = l.conn }); conn != nil {
		return conn, nil
	}
	<-l.closed
	return nil, errors.New("the tunnel has closed")
}

func (l *oneConnection) Close() error   { return l.conn.Close() }
func (l *oneConnection) Addr() net.Addr { return l.address }
