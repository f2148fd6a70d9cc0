// Package codeapitest stands in for a gateway's API of stored code, for the tests of its clients.
package codeapitest

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/pod/bundle"
	"stoke.dev/stoke/pkg/internal/pod/codeapi"
)

// Server keeps objects in memory. Its zero value is empty.
type Server struct {
	mu       sync.Mutex
	objects  map[string][]byte
	requests []string
	status   int
}

// Add stores content under its digest, and returns the digest.
func (s *Server) Add(content []byte) string {
	digest, _ := bundle.DigestOf(bytes.NewReader(content))
	s.Set(digest, content)
	return digest
}

// Set stores content under any name, even a digest that does not match the content.
func (s *Server) Set(name string, content []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects == nil {
		s.objects = map[string][]byte{}
	}
	s.objects[name] = content
}

// Names lists the objects.
func (s *Server) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// Refuse answers every request with a status, or with 0 goes back to serving.
func (s *Server) Refuse(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = status
}

// Requests returns the requests received since it was last called, in the form "GET sha256:0123...".
func (s *Server) Requests() (requests []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, name, _ := strings.Cut(r.URL.Path, codeapi.Path)
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+name)
	content, exists := s.objects[name]
	status := s.status
	s.mu.Unlock()

	if status == 0 && !exists && r.Method != http.MethodPut {
		status = http.StatusNotFound
	}
	switch {
	case status != 0:
		w.Header().Set(stoke.ErrorHeader, "refused")
		http.Error(w, "it is "+http.StatusText(status), status)
	case r.Method == http.MethodPut:
		s.Set(name, body)
	case r.Method == http.MethodGet:
		digest, _ := bundle.DigestOf(bytes.NewReader(content))
		w.Header().Set(codeapi.DigestHeader, digest)
		w.Write(content)
	}
}
