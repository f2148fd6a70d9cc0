package manifest

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	accents    = regexp.MustCompile(`\p{Mn}`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

// Name turns any text into a valid name, and returns a valid name unchanged. If letters have to be dropped, it appends a
// digest so that different texts get different names.
func Name(text string) string {
	if len(validation.IsDNS1035Label(text)) == 0 {
		return text
	}
	plain := accents.ReplaceAllString(strings.ToLower(norm.NFKD.String(text)), "")
	name := strings.Trim(separators.ReplaceAllString(plain, "-"), "-")
	isLossy := name == "" || strings.ContainsFunc(plain, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) })
	if name == "" || unicode.IsDigit(rune(name[0])) {
		name = "fn-" + name
	}
	if isLossy || len(name) > validation.DNS1035LabelMaxLength {
		return WithDigest(name, norm.NFC.String(text))
	}
	return name
}

// WithDigest ends a name with a digest of the seed, and shortens it to fit.
func WithDigest(name, seed string) string {
	suffix := fmt.Sprintf("-%.3x", sha256.Sum256([]byte(seed)))
	return strings.TrimRight(name[:min(len(name), validation.DNS1035LabelMaxLength-len(suffix))], "-") + suffix
}
