package fetch

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/unpack"
	ut "stoke.dev/stoke/pkg/internal/pod/unpack/unpacktest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func imageOf(layers ...[]byte) oci.Image {
	image := empty.Image
	for _, layer := range layers {
		image = testutil.Must(mutate.AppendLayers(image, static.NewLayer(layer, types.OCILayer)))
	}
	return image
}

// publish returns a reference whose pulls go through front.
func publish(t *testing.T, image interface {
	remote.Taggable
	Digest() (oci.Hash, error)
}, front func(w http.ResponseWriter, r *http.Request, registry http.Handler)) string {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	host := func(handler http.HandlerFunc) string { return strings.TrimPrefix(serve(t, handler), "http://") }
	testutil.CheckError(t, remote.Push(testutil.Must(name.NewTag(host(store.ServeHTTP)+"/team/code")), image), "")
	return fmt.Sprint(host(func(w http.ResponseWriter, r *http.Request) { front(w, r, store) }), "/team/code@", testutil.Must(image.Digest()))
}

func open(w http.ResponseWriter, r *http.Request, registry http.Handler) { registry.ServeHTTP(w, r) }

func fetchImage(t *testing.T, d claim.Download) (map[string]string, error) {
	t.Helper()
	var dir string
	err := Image(t.Context(), &d, func(files io.Reader) error {
		dir = t.TempDir()
		return unpack.Into(t.Context(), dir, func(tree *unpack.Tree) error { return tree.AddImage(files, "") })
	})
	if checkSilentOnSecrets(t, err); err != nil {
		return nil, err
	}
	return ut.Contents(dir), nil
}

func TestLayersAreLaidOverEachOther(t *testing.T) {
	image := imageOf(
		ut.TarGz(ut.File("kept", "a"), ut.Symlink("replaced", "kept"), ut.File("removed/a", ""), ut.File("emptied/a", "")),
		ut.TarGz(ut.Executable("replaced", "b"), ut.File(".wh.removed", ""), ut.File("emptied/.wh..wh..opq", ""), ut.Symlink("emptied/b", "../kept")))
	testutil.Check(t, "Files", map[string]string{"kept": "a", "replaced": "executable b", "emptied/b": "link to ../kept"},
		testutil.Must(fetchImage(t, claim.Download{Image: publish(t, image, open)})))
}

func TestIndexGivesThePodsPlatform(t *testing.T) {
	index := oci.ImageIndex(empty.Index)
	for _, architecture := range []string{"other", runtime.GOARCH} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: imageOf(ut.TarGz(ut.File("main", architecture))), Descriptor: oci.Descriptor{Platform: &oci.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	testutil.Check(t, "Files", map[string]string{"main": runtime.GOARCH}, testutil.Must(fetchImage(t, claim.Download{Image: publish(t, index, open)})))
}

func TestFaultyRegistry(t *testing.T) {
	image := imageOf(ut.Tar(ut.File("a", code)))
	changing := func(kind string, change func([]byte) []byte) string {
		return publish(t, image, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
			if !strings.Contains(r.URL.Path, kind) {
				registry.ServeHTTP(w, r)
				return
			}
			reply := httptest.NewRecorder()
			registry.ServeHTTP(reply, r)
			w.Header().Set("Content-Length", fmt.Sprint(reply.Body.Len()))
			w.Write(change(reply.Body.Bytes()))
		})
	}
	replacing := func(old, changed string) func([]byte) []byte {
		return func(b []byte) []byte { return bytes.Replace(b, []byte(old), []byte(changed), 1) }
	}
	var cuts atomic.Int32
	cutTwice := changing("/blobs/", func(b []byte) []byte { return b[:len(b)/map[bool]int{true: 2, false: 1}[cuts.Add(1) <= 2]] })
	for reference, want := range map[string]string{
		cutTwice: "",
		changing("/blobs/", func(b []byte) []byte { return b[:len(b)/2] }): "ended early (tried 4 times)",
		changing("/blobs/", replacing(code, "the c0de")):                   "checksum",
		changing("/manifests/", replacing("2", "3")):                       "does not match requested digest",
		strings.Replace(publish(t, image, open), "code", "other", 1):       "404 Not Found",
		publish(t, imageOf(ut.Tar(ut.File("../a", ""))), open):             `unsafe tar path "../a"`,
		publish(t, imageOf([]byte(strings.Repeat("no tar", 100))), open):   "invalid tar header",
	} {
		_, err := fetchImage(t, claim.Download{Image: reference})
		testutil.CheckError(t, err, want)
	}
}

func TestPullSecret(t *testing.T) {
	image := imageOf(ut.TarGz(ut.File("a", code)))
	reference := publish(t, image, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if _, password, _ := r.BasicAuth(); r.URL.Path == "/token" && password == secret {
			w.Write([]byte(`{"token": "granted"}`))
		} else if r.Header.Get("Authorization") == "Bearer granted" {
			registry.ServeHTTP(w, r)
		} else {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host))
			http.Error(w, password, http.StatusUnauthorized)
		}
	})
	host, _, _ := strings.Cut(reference, "/")
	const denied = `401 Unauthorized; check the credentials in Secret "pull"`
	for config, want := range map[string]string{
		`{"auths": {"HOST": {"username": "a", "password": "hunter2"}}}`:  "",
		`{"auths": {"HOST": {"username": "a", "password": "hunter22"}}}`: denied,
		`{"auths": {"other": {"username": "a", "password": "hunter2"}}}`: denied,
		`{"auths": {"HOST": {"auth": "hunter2"}}}`:                       "is not a Docker configuration",
	} {
		_, err := fetchImage(t, claim.Download{Image: reference, Secret: "pull", Credentials: claim.Files{".dockerconfigjson": []byte(strings.Replace(config, "HOST", host, 1))}})
		testutil.CheckError(t, err, want)
	}
}

func TestTheMostSpecificEntryOfAPullSecretWins(t *testing.T) {
	var entries []string
	for _, entry := range []string{"https://index.docker.io/v1/", "example.com", "example.com/team", "*.example.com", "http://example.com:5000", "[::1]:5000"} {
		entries = append(entries, fmt.Sprintf(`%q: {"username": %[1]q}`, entry))
	}
	d := &claim.Download{Credentials: claim.Files{".dockerconfigjson": []byte(`{"auths": {` + strings.Join(entries, ",") + "}}")}}
	for repository, want := range map[string]string{
		"team/code": "https://index.docker.io/v1/", "docker.io/team/code": "https://index.docker.io/v1/",
		"example.com/team/code": "example.com/team", "example.com/teams": "example.com", "eu.example.com/code": "*.example.com",
		"example.com:5000/code": "http://example.com:5000", "[::1]:5000/code": "[::1]:5000", "example.com.evil.test/code": "",
	} {
		testutil.Check(t, repository, want, testutil.Must(testutil.Must(credentialsFor(testutil.Must(name.NewRepository(repository)), d)).Authorization()).Username)
	}
}
