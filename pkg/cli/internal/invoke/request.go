// Package invoke makes one call to a function, through a gateway, and prints the reply.
package invoke

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// NewRequest builds a request from the method, path and headers that the user typed. Send sets its host.
func NewRequest(ctx context.Context, method, path string, headers []string) (*http.Request, error) {
	// Escape spaces, since a space in the query would break the HTTP request line.
	target := "http://gateway/" + strings.ReplaceAll(strings.TrimPrefix(path, "/"), " ", "%20")
	request, err := http.NewRequestWithContext(ctx, strings.ToUpper(method), target, nil)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%q is no path: %w", path, failure.Err)
	} else if err != nil {
		return nil, fmt.Errorf("%q is no method", method)
	}
	request.Header, err = ParseHeaders(headers)
	return request, err
}

// ParseHeaders reads headers as curl takes them.
func ParseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("%q is not a header such as 'Accept: text/plain'", line)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}

// SetBody sets the request's body from data, which is literal text, @FILE, or @- for stdin.
func SetBody(request *http.Request, data string, stdin io.Reader) error {
	if data == "" {
		return nil
	}
	contentType, err := openBody(request, data, stdin)
	if request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", cmp.Or(contentType, "application/octet-stream"))
	}
	return err
}

// openBody sets the request's body, and returns its content type if that is obvious.
func openBody(request *http.Request, data string, stdin io.Reader) (contentType string, err error) {
	name, isFile := strings.CutPrefix(data, "@")
	if !isFile {
		request.Body, request.ContentLength = io.NopCloser(strings.NewReader(data)), int64(len(data))
		if json.Valid([]byte(data)) {
			return "application/json", nil
		}
		return "text/plain; charset=utf-8", nil
	}
	if name == "-" {
		request.Body, request.ContentLength = io.NopCloser(stdin), -1
		return "", nil
	}
	file, err := os.Open(name)
	if err != nil {
		return "", fmt.Errorf("%w; after an @, --data takes a file", err)
	}
	request.Body = file
	info, err := file.Stat()
	switch {
	case err != nil:
		return "", err
	case info.IsDir():
		return "", fmt.Errorf("%s is a folder; after an @, --data takes a file", name)
	case info.Mode().IsRegular():
		// Some frameworks do not read a body that has no Content-Length.
		request.ContentLength = info.Size()
	}
	return mime.TypeByExtension(filepath.Ext(name)), nil
}
