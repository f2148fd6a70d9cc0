package unpack

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	ut "stoke.dev/stoke/pkg/internal/pod/unpack/unpacktest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

type files = map[string]string

var formats = map[string]func(...ut.Entry) []byte{"zip": ut.Zip, "tar.gz": ut.TarGz}

func section(content []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
}

func unpackInto(t *testing.T, dir string, archive []byte) error {
	return Into(t.Context(), dir, func(tree *Tree) error { return tree.AddArchive(section(archive)) })
}

func TestArchives(t *testing.T) {
	usual := []ut.Entry{ut.Dir("./"), ut.File("./index.js", "code"), ut.Executable("deep/er/main", "binary"), ut.Symlink(".bin/main", "../deep/er/main"), ut.File("a b/é", "")}
	unpacked := files{"index.js": "code", "deep/er/main": "executable binary", ".bin/main": "link to ../deep/er/main", "a b/é": ""}
	const apart = "cafe\u0301"
	fromMacOS := []ut.Entry{ut.File(apart, "a"), ut.Symlink("link", apart), ut.Dir("__MACOSX/"), ut.File("__MACOSX/._a", ""), ut.File("._a", ""), ut.File("lib/.DS_Store", "")}
	for _, test := range []struct {
		name    string
		archive []byte
		want    files
	}{
		{"zip", ut.Zip(usual...), unpacked},
		{"tar.gz", ut.TarGz(usual...), unpacked},
		{"a zip from PowerShell", ut.Zip(ut.File(`lib\`, ""), ut.File(`lib\a.js`, "a")), files{"lib/a.js": "a"}},
		{"a zip from Explorer", ut.Zip(ut.File("caf\x82/gr\x81n.js", "a")), files{"café/grün.js": "a"}},
		{"a zip from macOS", ut.Zip(fromMacOS...), files{"café": "a", "link": "link to café"}},
		{"a tar.gz from macOS", ut.TarGz(fromMacOS...), files{"café": "a", "link": "link to café"}},
		{"a hard link", ut.TarGz(ut.File("./a", "same"), ut.HardLink("b/c", "./a")), files{"a": "same", "b/c": "same"}},
		// GNU tar writes this for a file that is named twice, as in "tar czf code.tgz index.js .".
		{"a hard link to itself", ut.TarGz(ut.File("a", "kept"), ut.HardLink("./a", "a")), files{"a": "kept"}},
		{"the later of two entries", ut.TarGz(ut.File("a", "the first"), ut.File("a", "second")), files{"a": "second"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			testutil.CheckError(t, unpackInto(t, dir, test.archive), "")
			testutil.Check(t, "Files", test.want, ut.Contents(dir))
		})
	}
}

func TestNothingLeadsOutside(t *testing.T) {
	parent := t.TempDir()
	outside := filepath.Join(parent, "secrets", "key")
	testutil.CheckError(t, os.Mkdir(filepath.Dir(outside), 0o755), "")
	testutil.CheckError(t, os.WriteFile(outside, []byte("untouched"), 0o600), "")
	try := func(name string, archive []byte, want string) {
		t.Run(name, func(t *testing.T) {
			testutil.CheckError(t, unpackInto(t, testutil.Must(os.MkdirTemp(parent, "")), archive), want)
			testutil.Check(t, "Files outside", files{"key": "untouched"}, ut.Contents(filepath.Dir(outside)))
		})
	}
	try("backslashes", ut.Zip(ut.File(`..\secrets\key`, "")), "lies outside")
	try("a hard link", ut.TarGz(ut.HardLink("copy", "../secrets/key")), "not among the files")
	for format, pack := range formats {
		try("a relative name in a "+format, pack(ut.File("a/../../secrets/key", "")), `"../secrets/key" lies outside`)
		try("an absolute name in a "+format, pack(ut.File(outside, "")), "lies outside")
		try("a link to a directory in a "+format, pack(ut.Symlink("link", "../secrets"), ut.File("link/new", "")), `"link/new"`)
		try("a link to a file in a "+format, pack(ut.Symlink("link", outside), ut.File("link", "")), "escapes")
	}
}

func TestLimits(t *testing.T) {
	for format, pack := range formats {
		for _, test := range []struct {
			name    string
			entries []ut.Entry
			want    string
		}{
			{"at both limits", []ut.Entry{ut.File("a", "12345"), ut.File("b", "67890")}, ""},
			{"a byte too many", []ut.Entry{ut.File("a", "12345"), ut.File("b", "678901")}, "limit of 512 MiB"},
			{"an entry too many", []ut.Entry{ut.File("a", ""), ut.File("b", ""), ut.Dir("c/")}, "limit of 200000 files"},
			{"a folder too deep", []ut.Entry{ut.File(strings.Repeat("a/", 101)+"b", "")}, "limit of 100 folders"},
			{"a pipe", []ut.Entry{ut.Pipe("a")}, `"a" is not a file`},
		} {
			t.Run(format+"/"+test.name, func(t *testing.T) {
				testutil.CheckError(t, Into(t.Context(), t.TempDir(), func(tree *Tree) error {
					tree.bytesLeft, tree.entriesLeft = 10, 2
					return tree.AddArchive(section(pack(test.entries...)))
				}), test.want)
			})
		}
	}
}

func TestHardLinksCountTowardsTheLimit(t *testing.T) {
	testutil.CheckError(t, Into(t.Context(), t.TempDir(), func(tree *Tree) error {
		tree.bytesLeft = 10
		return tree.AddArchive(section(ut.TarGz(ut.File("a", "123456"), ut.HardLink("b", "a"))))
	}), "limit of 512 MiB")
}

func TestZipWithAHugeIndexIsRefusedUnread(t *testing.T) {
	for want, entry := range map[string]struct {
		name  string
		count int
	}{"limit of 200000 files": {"a", 3000}, "limit of 32 MiB": {strings.Repeat("a", 60_000), 600}} {
		entries := make([]ut.Entry, entry.count)
		for i := range entries {
			entries[i] = ut.File(entry.name, "")
		}
		dir := t.TempDir()
		testutil.CheckError(t, Into(t.Context(), dir, func(tree *Tree) error {
			tree.entriesLeft = 600
			return tree.AddArchive(section(ut.Zip(entries...)))
		}), want)
		testutil.Check(t, "Files", files{}, ut.Contents(dir))
	}
}

func TestCorruptArchives(t *testing.T) {
	for format, pack := range formats {
		whole := pack(ut.File("index.js", "the code"))
		for name, archive := range map[string][]byte{
			"a changed byte": bytes.Replace(whole, []byte("the code"), []byte("the c0de"), 1),
			"no last byte":   whole[:len(whole)-1],
			"only a half":    whole[:len(whole)/2],
			"only the magic": whole[:4],
		} {
			t.Run(format+"/"+name, func(t *testing.T) {
				testutil.CheckError(t, unpackInto(t, t.TempDir(), archive), "corrupt or cut short")
			})
		}
	}
	testutil.CheckError(t, unpackInto(t, t.TempDir(), []byte("<html>Sign in")), "neither a zip nor a tar.gz, but 13 bytes of text/html")
}

func TestDamageIsNeverSilent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for format, pack := range formats {
		for range 50 {
			archive, dir := pack(ut.File("a", "the code")), t.TempDir()
			at := random.IntN(len(archive))
			archive[at] ^= 1 << random.IntN(8)
			if unpackInto(t, dir, archive) != nil {
				continue
			}
			// A zip has no checksum of its names and modes.
			for _, content := range ut.Contents(dir) {
				if !strings.HasSuffix(content, "the code") {
					t.Errorf("A %s with byte %d changed gave %q", format, at, content)
				}
			}
		}
	}
}

func TestUnwrap(t *testing.T) {
	for name, test := range map[string]struct {
		entries []ut.Entry
		want    files
	}{
		"one folder":          {[]ut.Entry{ut.File("app/app/a", "a"), ut.Symlink("app/b", "app/a"), ut.File(".DS_Store", "")}, files{"app/a": "a", "b": "link to app/a"}},
		"a folder and a file": {[]ut.Entry{ut.File("lib/a", "a"), ut.File("b", "b")}, files{"lib/a": "a", "b": "b"}},
		"one file":            {[]ut.Entry{ut.File("a", "a")}, files{"a": "a"}},
	} {
		dir := t.TempDir()
		testutil.CheckError(t, unpackInto(t, dir, ut.Zip(test.entries...)), "")
		testutil.CheckError(t, Into(t.Context(), dir, (*Tree).Unwrap), "")
		testutil.Check(t, name, test.want, ut.Contents(dir))
	}
}

func TestAddImage(t *testing.T) {
	image := ut.Tar(ut.Dir("."), ut.Dir("app/"), ut.File("/app/a", "a"), ut.HardLink("app/b", "app/a"), ut.File("apple", "other"))
	for subPath, want := range map[string]files{
		"": {"app/a": "a", "app/b": "a", "apple": "other"}, "/app/": {"a": "a", "b": "a"}, "./app": {"a": "a", "b": "a"}, "apple": {},
	} {
		dir := t.TempDir()
		err := Into(t.Context(), dir, func(tree *Tree) error { return tree.AddImage(bytes.NewReader(image), subPath) })
		testutil.CheckError(t, err, map[bool]string{true: `no files in the directory "/apple/"`}[len(want) == 0])
		testutil.Check(t, "Files of "+subPath, want, ut.Contents(dir))
	}
}

func TestUnpackingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, pack := range formats {
		testutil.CheckError(t, Into(ctx, t.TempDir(), func(tree *Tree) error { return tree.AddArchive(section(pack(ut.File("a", "")))) }), "canceled")
	}
}
