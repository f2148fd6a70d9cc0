package project

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	marks      = regexp.MustCompile(`\p{Mn}`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

// NameOf derives a function's name from its file or folder. A file such as index.js takes its folder's,
// and a folder such as src its parent's.
func NameOf(location string) (string, error) {
	_, info, err := resolve(location)
	if err != nil {
		return "", err
	}
	// The name of a link is the one that the user knows.
	location, err = filepath.Abs(location)
	if err != nil || info.IsDir() {
		return nameOfFolder(location), err
	}
	stem := strings.TrimSuffix(filepath.Base(location), filepath.Ext(location))
	if slices.Contains([]string{"index", "main", "app", "server", "handler"}, strings.ToLower(stem)) {
		return nameOfFolder(filepath.Dir(location)), nil
	}
	return Name(stem), nil
}

func nameOfFolder(dir string) string {
	for slices.Contains([]string{"src", "dist", "build", "lib"}, strings.ToLower(filepath.Base(dir))) {
		dir = filepath.Dir(dir)
	}
	return Name(filepath.Base(dir))
}

// Name makes a valid name of any text. Where letters are lost, a digest keeps different texts apart.
func Name(text string) string {
	const digestLength = len("-123456")
	plain := marks.ReplaceAllString(strings.ToLower(norm.NFKD.String(text)), "")
	name := strings.Trim(separators.ReplaceAllString(plain, "-"), "-")
	isLossy := name == "" || strings.ContainsFunc(plain, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) })
	if name == "" || unicode.IsDigit(rune(name[0])) {
		name = "fn-" + name
	}
	if !isLossy && len(name) <= validation.DNS1035LabelMaxLength {
		return name
	}
	name = name[:min(len(name), validation.DNS1035LabelMaxLength-digestLength)]
	digest := sha256.Sum256([]byte(norm.NFC.String(text)))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name, "-"), digest[:3])
}
