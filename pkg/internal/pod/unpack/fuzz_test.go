package unpack

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	ut "stoke.dev/stoke/pkg/internal/pod/unpack/unpacktest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// FuzzArchive takes any bytes, as an archive and as an image's files.
func FuzzArchive(f *testing.F) {
	entries := []ut.Entry{ut.Dir("app/"), ut.File("app/index.js", "code"), ut.Symlink("app/link", "../../secrets"), ut.File("app/link/key", "")}
	for _, pack := range []func(...ut.Entry) []byte{ut.Zip, ut.TarGz, ut.Tar} {
		f.Add(pack(entries[:2]...))
		f.Add(pack(entries...))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		expectContained(t, func(tree *Tree) error { return tree.AddArchive(section(content)) })
		expectContained(t, func(tree *Tree) error { return tree.AddImage(bytes.NewReader(content), "app") })
	})
}

// FuzzEntries gets past the formats' checksums, which stop most of FuzzArchive's inputs. A line is an entry:
// a letter for its kind, its name, and after a space its content or target.
func FuzzEntries(f *testing.F) {
	for _, seed := range []string{
		"dapp\nfapp/index.js code\nsapp/link index.js\nhapp/copy app/index.js",
		"sup ..\nfup/secrets/key changed",
		"skey ../secrets/key\nhcopy key\nfkey changed",
		"da/b\nsa/b/up ../..\nsout a/b/up/..\nfout/secrets/new x",
		"fa/b 1\nsa/c b\nha/b a/c",
		"f.stoke-unwrapping/.stoke-unwrapping x",
		`f..\secrets\key changed`,
	} {
		f.Add(seed)
	}
	kinds := map[byte]func(name, content string) ut.Entry{
		'f': ut.File, 's': ut.Symlink, 'h': ut.HardLink,
		'd': func(name, _ string) ut.Entry { return ut.Dir(name + "/") },
	}
	f.Fuzz(func(t *testing.T, text string) {
		// The formats themselves cannot hold the rest.
		if len(text) > 4096 || strings.Contains(text, "\x00") {
			return
		}
		var entries []ut.Entry
		for line := range strings.SplitSeq(text, "\n") {
			if head, content, _ := strings.Cut(line, " "); len(head) > 1 && kinds[head[0]] != nil && !strings.HasSuffix(head, "/") {
				entries = append(entries, kinds[head[0]](head[1:], content))
			}
		}
		for _, pack := range formats {
			expectContained(t, func(tree *Tree) error { return tree.AddArchive(section(pack(entries...))) })
		}
	})
}

// expectContained allows fill to fail, but not to touch or copy what lies outside its folder, nor to pass the limit.
func expectContained(t *testing.T, fill func(*Tree) error) {
	const limit, secret = 1 << 10, "what lies outside"
	parent := t.TempDir()
	dir := filepath.Join(parent, "code")
	testutil.CheckError(t, os.CopyFS(parent, fstest.MapFS{"secrets/key": {Data: []byte(secret)}, "code": {Mode: fs.ModeDir}}), "")
	_ = Into(t.Context(), dir, func(tree *Tree) error {
		tree.bytesLeft, tree.entriesLeft = limit, 100
		if err := fill(tree); err != nil {
			return err
		}
		return tree.Unwrap()
	})

	var written int64
	testutil.CheckError(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			written += info.Size()
			if string(testutil.Must(os.ReadFile(name))) == secret {
				t.Error("What lies outside was copied to", name)
			}
		}
		return err
	}), "")
	// One extra byte may be written, since that is how the tree detects that the limit is exceeded.
	if written > limit+1 {
		t.Errorf("%d bytes were written, past the limit of %d", written, limit)
	}
	testutil.CheckError(t, os.RemoveAll(dir), "")
	testutil.Check(t, "The files outside", files{"secrets/key": secret}, ut.Contents(parent))
}
