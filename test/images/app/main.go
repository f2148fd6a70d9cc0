// App is the image that the e2e tests and the benchmark run. It serves HTTP/1, h2c, gRPC and WebSockets on $PORT.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	// It drains nothing, so only Stoke can keep a call from being cut.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	go func() {
		<-stop
		os.Exit(0)
	}()

	mux, calls := http.NewServeMux(), &ledger{counts: map[string]int{}}
	mux.HandleFunc("/", work)
	mux.HandleFunc("/hello", func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("hello")) })
	mux.HandleFunc("/now", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, time.Now().UnixNano()) })
	mux.HandleFunc("/show", show)
	mux.HandleFunc("/echo", echo)
	mux.HandleFunc("/socket", echoMessages)
	mux.HandleFunc("POST /count", calls.record)
	mux.HandleFunc("POST /later", calls.recordLater)
	mux.HandleFunc("GET /count", calls.list)
	events := &eventCounter{}
	mux.HandleFunc("POST /events", events.record)
	mux.HandleFunc("GET /events", events.report)
	mux.Handle("/grpc.testing.TestService/", newGRPCServer())

	server := &http.Server{Addr: cmp.Or(os.Getenv("ADDRESS"), ":"+cmp.Or(os.Getenv("PORT"), "8080")), Handler: mux, Protocols: &http.Protocols{}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	log.Fatal(server.ListenAndServe())
}
