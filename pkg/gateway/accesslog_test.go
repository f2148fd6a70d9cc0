package gateway

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap/zapcore"

	"stoke.dev/stoke/pkg/gateway/internal/observe"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestAccessLog(t *testing.T) {
	var written bytes.Buffer
	f := newFixture(t)
	f.observer.AccessLog = observe.NewAccessLog(zapcore.AddSync(&written))
	f.expose(function("hello"), f.namedPod("pod"))
	serve := func() {
		request := httptest.NewRequest(http.MethodGet, "http://user:secret@example.com/a%0Ab?token=secret", nil)
		request.Header = http.Header{"Authorization": {"secret"}, "Cookie": {"secret"}, "X-Request-Id": {"\"},{\t\xff"}}
		f.publicHandler()(httptest.NewRecorder(), request)
	}
	serve()
	testutil.Check(t, "The log by default", "", written.String())

	f.settings.AccessLog = true
	serve()
	var line map[string]any
	testutil.Check(t, "Unmarshal()", nil, json.Unmarshal(written.Bytes(), &line))
	for _, varying := range []string{"timestamp", "duration"} {
		testutil.Check(t, "Has a "+varying, true, line[varying] != nil)
		delete(line, varying)
	}
	testutil.Check(t, "The line", map[string]any{
		"requestId": "\"},{\t\uFFFD", "client": "192.0.2.1:1234", "method": "GET", "host": "example.com", "path": "/a%0Ab",
		"status": 200.0, "namespace": "team", "service": "hello",
	}, line)

	// zap's usual sampling would keep 100 of these.
	for range 199 {
		serve()
	}
	testutil.Check(t, "Lines", 200, strings.Count(written.String(), "\n"))
}
