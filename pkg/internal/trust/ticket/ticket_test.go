package ticket

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var (
	key   = Key("key")
	now   = time.Unix(1000, 0).UTC()
	user  = Ticket{Namespace: "team", NamespaceUID: "uid", Challenge: Challenge("secret"), Expires: now}
	agent = Ticket{Namespace: "team", NamespaceUID: "uid", FunctionUID: "function"}
)

func sign(t *testing.T, key Key, ticket Ticket) string {
	signed, err := key.Sign(ticket)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

func TestVerify(t *testing.T) {
	for name, test := range map[string]struct {
		text    string
		after   time.Duration
		want    Ticket
		wantErr error
	}{
		"a user":                     {text: WithSecret(sign(t, key, user), "secret"), want: user},
		"a user who is late":         {text: WithSecret(sign(t, key, user), "secret"), after: time.Second, wantErr: errExpired},
		"a ticket from an audit log": {text: sign(t, key, user), wantErr: errInvalid},
		"a guess at its secret":      {text: WithSecret(sign(t, key, user), user.Challenge), wantErr: errInvalid},
		"an agent, years later":      {text: sign(t, key, agent), after: 100_000 * time.Hour, want: agent},
		"another installation's":     {text: sign(t, Key("other"), agent), wantErr: errInvalid},
		"none":                       {wantErr: errInvalid},
	} {
		got, err := key.Verify(test.text, now.Add(test.after))
		if diff := cmp.Diff(test.want, got); diff != "" || err != test.wantErr { //nolint:errorlint // It is not wrapped.
			t.Errorf("%s: the error is %v, want %v; (-want +got):\n%s", name, err, test.wantErr, diff)
		}
	}
}

func TestNoEditSurvives(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), WithSecret(sign(t, key, user), "secret")
	for range 2000 {
		edited := []byte(text)
		edited[random.IntN(len(edited))] ^= byte(1 + random.IntN(127))
		if got, err := key.Verify(string(edited), now); err == nil {
			t.Fatalf("Verify(%q) = %+v, want an error", edited, got)
		}
	}
}

func TestAScopedTicketFailsWhereScopesAreUnknown(t *testing.T) {
	reader := user
	reader.Scope = ScopeLogs
	signed := sign(t, key, reader)
	if got, err := key.Verify(WithSecret(signed, "secret"), now); err != nil || got != reader {
		t.Errorf("Verify() = %+v, %v, want %+v", got, err, reader)
	}
	// Such a gateway checks the signature of the payload alone.
	if payload, signature, _ := strings.Cut(signed, "."); signature == key.signature(ScopeFunctions, payload) {
		t.Error("The ticket would pass for a writer's")
	}
}
