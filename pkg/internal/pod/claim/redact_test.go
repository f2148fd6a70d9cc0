package claim

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	token := []string{"0123456789"}
	for _, test := range []struct {
		text   string
		hidden []string
		want   string
	}{
		{"", token, ""},
		{"plain", nil, "plain"},
		{"abcd and abcd", []string{"abcd"}, "[secret] and [secret]"},
		{"abcd-efgh, abcd", []string{"abcd", "abcd-efgh"}, "[secret], [secret]"},
		{"abcd-efgh", []string{"efgh", "abcd-efgh"}, "[secret]"},
		{"(abcdefg)", []string{"abcde", "defg"}, "([secret])"},
		{"a secret.", []string{"secret"}, "a [secret]."},
		{"a [sec.", strings.Fields(strings.Repeat("[sec ret] ", 10)), "a [secret]."},

		{"denied for 0123456", token, "denied for [secret]"},
		{"for 0123\n  at 01234\nand 012", token, "for [secret]\n  at [secret]\nand 012"},
		{"456789 was denied", token, "[secret] was denied"},
		{"234567\n  at main", token, "[secret]\n  at main"},
		{"789 and 0123 are\n6789 not at a cut", token, "789 and 0123 are\n6789 not at a cut"},
	} {
		// The agent redacts, and then the controller.
		once := Redact(test.text, test.hidden)
		if twice := Redact(once, test.hidden); once != test.want || twice != test.want {
			t.Errorf("Redact(%q, %q) = %q and then %q, want %q", test.text, test.hidden, once, twice, test.want)
		}
	}
}

func TestNoCutLeavesAValueShowing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var token string
		for range MinHiddenBytes + random.IntN(20) {
			token += string(rune('0' + random.IntN(3)))
		}
		text := "denied for " + token + " at main"
		from := random.IntN(len(text))
		text = text[from : from+1+random.IntN(len(text)-from)]
		got := Redact(text, []string{token})
		if left := strings.Count(got, "0") + strings.Count(got, "1") + strings.Count(got, "2"); left >= MinHiddenBytes {
			t.Fatalf("Redact(%q, %q) = %q", text, token, got)
		}
	}
}
