package delivery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"stoke.dev/stoke/pkg/apis/stoke"
)

const maxRefusalBytes = 512

// Attempt sends a request once, over a transport that leads to a gateway. The timeout lasts until the end of the reply. If
// readBody is not nil, it may read any of the target's reply, and the rest is dropped. The result means nothing if the
// request's context has ended.
func Attempt(transport http.RoundTripper, request *http.Request, timeout time.Duration, readBody func(io.Reader)) Result {
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()
	result := exchange(transport, request.WithContext(ctx), readBody)
	if result.Outcome != Succeeded && result.Outcome != Failed && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		result.Outcome, result.Message = TimedOut, fmt.Sprintf("the reply did not end within %v", timeout)
	}
	return result
}

func exchange(transport http.RoundTripper, request *http.Request, readBody func(io.Reader)) Result {
	response, err := transport.RoundTrip(request)
	if errors.Is(err, ErrNotSent) {
		return Result{Outcome: NotSent, Message: err.Error()}
	} else if err != nil {
		return Result{Outcome: NoReply, Message: "no reply from a gateway: " + err.Error()}
	}
	defer response.Body.Close()
	if response.Header.Get(stoke.ErrorHeader) != "" {
		return readRefusal(response)
	}
	return readReply(response, readBody)
}

func readRefusal(response *http.Response) Result {
	explanation, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // The header says enough without it.
	result := Result{
		Outcome: Refused,
		// The limit may cut a character in two. A status with such a message would never equal its stored form.
		Message: fmt.Sprintf("%s: %s", response.Header.Get(stoke.ErrorHeader), strings.TrimSpace(strings.ToValidUTF8(string(explanation), ""))),
		Reply:   Reply{StatusCode: response.StatusCode, Header: response.Header},
	}
	if response.StatusCode == http.StatusGatewayTimeout {
		result.Outcome = TimedOut
	}
	return result
}

// readReply reads the body to its end even if none of it is kept, since a target may work while it streams. A body that has
// failed gives its error again on each read.
func readReply(response *http.Response, readBody func(io.Reader)) Result {
	if readBody != nil {
		readBody(response.Body)
	}
	reply := Reply{StatusCode: response.StatusCode, Header: response.Header}
	switch _, err := io.Copy(io.Discard, response.Body); {
	case err != nil:
		return Result{Outcome: BrokenOff, Message: "the reply broke off: " + err.Error(), Reply: reply}
	case reply.StatusCode/100 != 2:
		return Result{Outcome: Failed, Message: fmt.Sprintf("the target replied %d %s", reply.StatusCode, http.StatusText(reply.StatusCode)), Reply: reply}
	default:
		return Result{Outcome: Succeeded, Reply: reply}
	}
}
