package send

import (
	"io"
	"net/http"
	"testing"
)

// closingBody is a server's request body, which is closed once the reply starts.
type closingBody struct{ read bool }

func (b *closingBody) Read(p []byte) (int, error) {
	if b.read {
		return 0, http.ErrBodyReadAfterClose
	}
	b.read = true
	return copy(p, "order"), io.EOF
}

func TestBodyThatHasEndedIsNotReadAgain(t *testing.T) {
	body := &requestBody{reader: &closingBody{}}
	for _, want := range []string{"order", ""} {
		if got, err := io.ReadAll(body); string(got) != want || err != nil {
			t.Errorf("ReadAll() = %q, %v, want %q", got, err, want)
		}
	}
}
