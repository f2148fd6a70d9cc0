// Origin holds the code that the e2e tests' functions download, in memory. It is a registry, and a file server
// that takes PUT. Only the files below /public/ need no $PASSWORD.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/registry"
)

func main() {
	var files sync.Map
	mux := http.NewServeMux()
	mux.Handle("/v2/", registry.New())
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			content, _ := io.ReadAll(r.Body) // A short file fails its test.
			files.Store(r.URL.Path, content)
		} else if content, ok := files.Load(r.URL.Path); ok {
			w.Write(content.([]byte))
		} else {
			http.NotFound(w, r)
		}
	})
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		log.Print("called by ", r.RemoteAddr)
		if _, password, _ := r.BasicAuth(); password != os.Getenv("PASSWORD") && !strings.HasPrefix(r.URL.Path, "/public/") {
			w.Header().Set("WWW-Authenticate", `Basic realm="origin"`)
			// A careless server, whose words must not reach a status.
			http.Error(w, "wrong password: "+password, http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})))
}
