package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"path/filepath"
)

// function is what a load was given.
type function struct {
	Entrypoint, Name, Namespace, UID string
	Code                             map[string]string
}

// ServeHTTP reports on the function and the call. Each ?files= adds the readable files that match a pattern,
// each ?event= tells the sidecar of a WebSocket, and ?exit ends the process.
func (f *function) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query, files := r.URL.Query(), map[string]string{}
	if query.Has("exit") {
		log.Fatal("Exiting: ", crash())
	}
	for _, event := range query["event"] {
		response, err := http.Get("http://127.0.0.1:8000/wsevent/" + event)
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
			http.Error(w, "Error", http.StatusInternalServerError)
			return
		}
	}
	for _, pattern := range query["files"] {
		names, _ := filepath.Glob(pattern) // A malformed pattern matches nothing.
		for _, name := range names {
			if content, err := os.ReadFile(name); err == nil {
				files[name] = string(content)
			}
		}
	}
	if err := json.NewEncoder(w).Encode(map[string]any{"Loaded": f, "Target": r.RequestURI, "Host": r.Host, "Header": r.Header, "Files": files}); err != nil {
		log.Print(err)
	}
}
