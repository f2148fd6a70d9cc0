package routes

import (
	"net/http"
	"strings"
)

// RequestIDHeader tells one call from another, on its request and its reply.
const RequestIDHeader = "X-Request-Id"

// MaxReplyHeaderBytes bounds the header of a function's reply. net/http would hold 10 MiB of each.
const MaxReplyHeaderBytes = 128 << 10

// SetParameters gives a function those of its Match.
func SetParameters(header http.Header, parameters map[string]string) {
	for name, value := range parameters {
		// WSGI cannot tell _ from -, so servers drop headers that have one.
		header.Set("X-Stoke-Param-"+strings.ReplaceAll(name, "_", "-"), value)
	}
}
