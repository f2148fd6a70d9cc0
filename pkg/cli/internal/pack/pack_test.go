package pack

import (
	"archive/tar"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"stoke.dev/stoke/pkg/cli/internal/build"
	"stoke.dev/stoke/pkg/cli/internal/clitest"
)

func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return string(content)
}

func folder(t *testing.T, dir string, o Options) (*Code, error) {
	o.Function, o.Scratch = "shop", t.TempDir()
	o.AvoidsStore = true
	return Pack(&build.Result{Dir: dir}, o)
}

func TestTheSmallestStoreThatFits(t *testing.T) {
	for name, test := range map[string]struct {
		files   clitest.Files
		options Options
		want    Store
		wantErr string
	}{
		"text":                    {files: clitest.Files{"a.js": "\ufeffé\r\n", "lib/b c.js": ""}, want: Inline},
		"a lone script":           {files: clitest.Files{"main.py": "#!/usr/bin/python3"}, want: Inline},
		"a helper needs its mode": {files: clitest.Files{"a.js": "", "convert": "#!/bin/sh"}, want: ConfigMap},
		"not text":                {files: clitest.Files{"a.png": "\x89PNG"}, want: ConfigMap},
		"control characters":      {files: clitest.Files{"a.js": "\x7f"}, want: ConfigMap},
		"an unusual name":         {files: clitest.Files{"a\tb.js": ""}, want: ConfigMap},
		"much text":               {files: clitest.Files{"a.js": strings.Repeat("a", 2<<20)}, want: ConfigMap},
		"large":                   {files: clitest.Files{"a": noise(1 << 20)}, options: Options{Registry: "example.com/team/"}, want: Registry},
		"large, with no registry": {files: clitest.Files{"a": noise(1 << 20)}, want: Stored},
		"a registry with no host": {files: clitest.Files{"a": ""}, options: Options{Store: Registry, Registry: "team"}, wantErr: `"team" is no registry`},
		"forced inline":           {files: clitest.Files{"a.png": "\x89PNG"}, options: Options{Store: Inline}, wantErr: "a.png is not plain UTF-8"},
		"forced into a ConfigMap": {files: clitest.Files{"a": noise(1 << 20)}, options: Options{Store: ConfigMap}, wantErr: "choose another --store"},
	} {
		t.Run(name, func(t *testing.T) {
			code, err := folder(t, clitest.Folder(t, test.files), test.options)
			if test.wantErr != "" {
				clitest.WantError(t, err, test.wantErr)
				return
			}
			clitest.Must(t, err)
			s := code.Source
			if got := (map[Store]bool{Inline: cmp.Equal(clitest.Files(s.Inline), test.files), ConfigMap: s.ConfigMap != nil, Registry: s.Image != nil, Stored: s.Stored != nil}); !got[test.want] {
				t.Errorf("The code is %s, want it %s", code.Summary, test.want)
			}
		})
	}
}

func TestOnlyContentCounts(t *testing.T) {
	files := clitest.Files{"index.js": "a", "lib/é.js": "b", "run": "#!/bin/sh"}
	first, touched, edited := clitest.Folder(t, files), clitest.Folder(t, files), clitest.Folder(t, files)
	clitest.Must(t, os.Chmod(filepath.Join(touched, "index.js"), 0o777))
	clitest.Must(t, os.Chtimes(filepath.Join(touched, "run"), time.Unix(1, 0), time.Unix(1, 0)))
	clitest.Write(t, edited, clitest.Files{"index.js": "c"})
	for _, store := range []Store{Stored, ConfigMap, Registry} {
		var codes []*Code
		for _, dir := range []string{first, touched, edited} {
			code, err := folder(t, dir, Options{Store: store, Registry: "example.com/team"})
			clitest.Must(t, err)
			codes = append(codes, code)
		}
		if !cmp.Equal(codes[0].Source, codes[1].Source) || cmp.Equal(codes[0].Source, codes[2].Source) {
			t.Errorf("In a %s, want only the last to differ: %v, %v, %v", store, codes[0].Source, codes[1].Source, codes[2].Source)
		}
	}
}

func pushTo(t *testing.T, handler http.Handler, dir string) (*Code, error) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	code, err := folder(t, dir, Options{Store: Registry, Registry: server.Listener.Addr().String() + "/team"})
	clitest.Must(t, err)
	return code, code.Image.Push(t.Context())
}

func TestPushedImageHasTheFilesAtItsRoot(t *testing.T) {
	dir := clitest.Folder(t, clitest.Files{"lib/a.js": "a", "main": "\x7fELF"})
	clitest.Must(t, os.Symlink("lib", filepath.Join(dir, "link")))
	code, err := pushTo(t, registry.New(registry.Logger(log.New(io.Discard, "", 0))), dir)
	clitest.Must(t, err)

	image, err := remote.Image(code.Image.reference)
	clitest.Must(t, err)
	got := map[string]string{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		clitest.Must(t, err)
		content, err := io.ReadAll(archive)
		clitest.Must(t, err)
		got[header.Name] = header.FileInfo().Mode().String() + " " + header.Linkname + string(content)
	}
	if diff := cmp.Diff(map[string]string{"lib/a.js": "-rw-r--r-- a", "link": "Lrwxrwxrwx lib", "main": "-rwxr-xr-x \x7fELF"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRefusedPushSaysToSignIn(t *testing.T) {
	_, err := pushTo(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}), clitest.Folder(t, clitest.Files{"a": ""}))
	clitest.WantError(t, err, "docker login 127.0.0.1:")
}

func TestOnlyTheAppChangesWithTheApp(t *testing.T) {
	dependencies := build.Dependencies{Dir: clitest.Folder(t, clitest.Files{"node_modules/lib/index.js": "lib"}), PackedDir: t.TempDir()}
	digests := func(app string, dependencies build.Dependencies) (all []string) {
		built := &build.Result{Dir: clitest.Folder(t, clitest.Files{"index.js": app, "run": "#!/bin/sh"}), Dependencies: dependencies}
		code, err := Pack(built, Options{Scratch: t.TempDir()})
		clitest.Must(t, err)
		for _, object := range code.Objects {
			all = append(all, object.Digest)
		}
		return all
	}
	first, edited := digests("app", dependencies), digests("edited", dependencies)
	if len(first) != 3 || first[0] != edited[0] || first[1] == edited[1] || first[2] == edited[2] {
		t.Errorf("The objects are %v and then %v, want the same dependencies and another app and manifest", first, edited)
	}
	if elsewhere := digests("app", build.Dependencies{Dir: dependencies.Dir}); !cmp.Equal(first, elsewhere) {
		t.Errorf("The objects are %v here and %v on another machine", first, elsewhere)
	}
}
