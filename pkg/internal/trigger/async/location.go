package async

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/runtime"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const (
	// LocationPrefix begins the path of every call's Location. No request with such a path is routed.
	LocationPrefix = "/.stoke/calls/"

	// keyParameter has the secret part of a Location. It is in the query, which access logs and traces leave out.
	keyParameter = "key"
)

// Locator makes and reads Locations. A Location's key is the call's namespace and function, encrypted. A call's ID, which is in
// logs, is therefore not enough to read its reply, and a stranger learns no names.
type Locator struct {
	cipher   cipher.AEAD
	nonceKey []byte
}

// NewLocator derives its keys from a secret that all gateways share.
func NewLocator(secret []byte) *Locator {
	// None of these fail with these lengths.
	keys, err := hkdf.Key(sha256.New, secret, nil, "locations of async calls", 64)
	runtime.Must(err)
	block, err := aes.NewCipher(keys[:32])
	runtime.Must(err)
	aead, err := cipher.NewGCM(block)
	runtime.Must(err)
	return &Locator{cipher: aead, nonceKey: keys[32:]}
}

// Location returns the path and query at which a call can be read. They work only at the same site, which names the host and the
// port that took the call. One tenant could otherwise have its function's page served from another's host.
func (l *Locator) Location(site, namespace string, ref callapi.Ref) string {
	secret, bound := []byte(namespace+"/"+ref.Function), []byte(ref.ID+site)
	// A nonce that follows from the contents gives each repeat of a call the same Location.
	mac := hmac.New(sha256.New, l.nonceKey)
	mac.Write(bound)
	mac.Write(secret)
	nonce := mac.Sum(nil)[:l.cipher.NonceSize()]
	return LocationPrefix + ref.ID + "?" + keyParameter + "=" + base64.RawURLEncoding.EncodeToString(l.cipher.Seal(nonce, nonce, secret, bound))
}

// Find returns the call whose Location a request is for. Its error is a *Refusal.
func (l *Locator) Find(site string, r *http.Request) (namespace string, ref callapi.Ref, _ error) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return "", ref, errReadOnly
	}
	ref.ID = strings.TrimPrefix(r.URL.Path, LocationPrefix)
	sealed, err := base64.RawURLEncoding.DecodeString(r.URL.Query().Get(keyParameter))
	if err != nil || len(sealed) < l.cipher.NonceSize() || !callapi.IsID(ref.ID) {
		return "", ref, errUnknownCall
	}
	secret, err := l.cipher.Open(nil, sealed[:l.cipher.NonceSize()], sealed[l.cipher.NonceSize():], []byte(ref.ID+site))
	if err != nil {
		return "", ref, errUnknownCall
	}
	namespace, ref.Function, _ = strings.Cut(string(secret), "/")
	return namespace, ref, nil
}
