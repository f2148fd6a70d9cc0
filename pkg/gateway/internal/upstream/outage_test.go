package upstream

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestOutageLastsOnlyWhileEveryCallFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o Outage
		abandoned, leave := context.WithCancel(t.Context())
		leave()
		o.note(t.Context(), ErrNotSent)
		time.Sleep(time.Hour)
		o.note(t.Context(), io.EOF)
		testutil.Check(t, "After two failures far apart", false, o.IsLasting())
		time.Sleep(lastingOutage - time.Second)
		o.note(t.Context(), ErrNotSent)
		time.Sleep(2 * time.Second)
		o.note(abandoned, context.Canceled)
		testutil.Check(t, "After a client has left", false, o.IsLasting())
		o.note(t.Context(), io.EOF)
		testutil.Check(t, "After failures all along", true, o.IsLasting())
		time.Sleep(lastingOutage)
		testutil.Check(t, "With no failure since", false, o.IsLasting())
		o.note(t.Context(), nil)
		o.note(t.Context(), ErrNotSent)
		testutil.Check(t, "After a reply", false, o.IsLasting())
	})
}
