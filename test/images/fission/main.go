// Fission stands in for Fission's environment images, and is as strict as the strictest of them. It takes one
// load, in exactly the form of the protocol version in $LOADS, and answers no call before that. Its functions
// do nothing but report what they were given.
package main

import (
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
)

var (
	loaded atomic.Pointer[function]

	// crash closes the port before the process ends, so that no later call lands in a dying one.
	crash func() error
)

func main() {
	// So does the kernel for an interpreter that has no handler.
	if os.Getpid() == 1 {
		signal.Ignore(syscall.SIGTERM)
	}
	listener, err := net.Listen("tcp", ":8888")
	if err != nil {
		log.Fatal(err)
	}
	crash = listener.Close
	log.Fatal(http.Serve(listener, http.HandlerFunc(route)))
}

// route is as lenient about the load paths as a web framework may be.
func route(w http.ResponseWriter, r *http.Request) {
	version := map[string]string{"/specialize": "v1", "/v2/specialize": "v2"}[strings.ToLower(path.Clean(r.URL.Path))]
	switch f := loaded.Load(); {
	case version == "" && f == nil:
		http.Error(w, "no function is loaded", http.StatusInternalServerError)
	case version == "":
		f.ServeHTTP(w, r)
	case version != os.Getenv("LOADS"):
		http.NotFound(w, r)
	case f != nil:
		http.Error(w, "a function is loaded already", http.StatusBadRequest)
	default:
		f, err := load(version, r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		loaded.Store(f)
		w.WriteHeader(http.StatusAccepted)
	}
}
