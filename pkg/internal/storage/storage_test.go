package storage_test

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/pod/bundle"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/storagetest"
)

var (
	update = flag.Bool("update", false, "write the fixture of the current format, if there is none")

	team  = storage.Namespace{Name: "team", UID: "team-uid"}
	other = storage.Namespace{Name: "other", UID: "other-uid"}
)

type fixture struct {
	*testing.T
	*storagetest.NATS
	store *storage.Store
}

func newFixture(t *testing.T, servers int, edit func(*server.Options)) *fixture {
	n := storagetest.Start(t, servers, edit)
	return &fixture{t, n, n.Store("ours")}
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// expect repeats a call until it has the outcome, since a cluster that has lost a server fails some.
func (f *fixture) expect(want error, call func() error) {
	f.Helper()
	storagetest.Eventually(f.T, "the right outcome", func() error {
		if err := call(); !errors.Is(err, want) {
			return errors.Join(errors.New("the outcome is another"), err)
		}
		return nil
	})
}

func (f *fixture) put(namespace storage.Namespace, name string, content []byte, want error) {
	f.Helper()
	f.expect(want, func() error {
		return f.store.PutCode(f.Context(), namespace, name, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	})
}

// has checks that the object has the content want or, if want is nil, that it does not exist.
func (f *fixture) has(namespace storage.Namespace, name string, want []byte) {
	f.Helper()
	var got []byte
	var digest string
	get := func() (err error) {
		digest, err = f.store.GetCode(f.Context(), namespace, name, func(content io.Reader) (err error) {
			got, err = io.ReadAll(content)
			return err
		})
		return err
	}
	if want == nil {
		f.expect(storage.ErrNotFound, get)
		return
	}
	f.expect(nil, get)
	if wantDigest, _ := bundle.DigestOf(bytes.NewReader(want)); !bytes.Equal(got, want) || digest != wantDigest {
		f.Errorf("%s has %d bytes and the digest %s, want %d and %s", name, len(got), digest, len(want), wantDigest)
	}
}

func (f *fixture) sweep(after time.Duration, inUse string) {
	f.Helper()
	f.expect(nil, func() error {
		return f.store.SweepCode(f.Context(), team, func(name string) bool { return name == inUse }, time.Now().Add(after))
	})
}

// raw is the stream of the team's code, as any client of NATS sees it.
func (f *fixture) raw() (jetstream.JetStream, jetstream.Stream) {
	conn, err := nats.Connect(f.Servers[0].ClientURL())
	f.must(err)
	f.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	f.must(err)
	stream, err := js.Stream(f.Context(), "OBJ_stoke-code-v1-team-uid")
	f.must(err)
	return js, stream
}

// Each of these begins with the team's object "first". A cluster has by then lost the server that led its stream.
var behaviours = map[string]func(*fixture){
	"an object is written once, and belongs to its namespace": func(f *fixture) {
		f.put(team, "large", noise(3<<20), nil)
		f.put(team, "large", []byte("other content"), nil)
		f.has(team, "large", noise(3<<20))
		f.has(other, "large", nil)
		f.has(storage.Namespace{Name: team.Name, UID: "made-again"}, "large", nil)
	},
	"a namespace that has used up its share loses nothing, and hurts no other": func(f *fixture) {
		f.Configure(func(s *config.StoreSettings) { s.CodeBytes = 1 << 20 })
		f.put(team, "fits", noise(700<<10), nil)
		f.put(team, "too much", noise(700<<10), storage.ErrQuota)
		f.has(team, "too much", nil)
		f.has(team, "fits", noise(700<<10))
		f.put(other, "fits", noise(700<<10), nil)
	},
	"code is removed a day after it was last in use": func(f *fixture) {
		for _, name := range []string{"unused", "used again", "deployed again"} {
			f.put(team, name, []byte(name), nil)
		}
		// However old an object is, its UnusedCodeLifetime starts only when a sweep finds it unused.
		f.sweep(100*storage.UnusedCodeLifetime, "first")
		f.sweep(storage.UnusedCodeLifetime-time.Minute, "used again")
		f.has(team, "unused", []byte("unused"))
		f.expect(nil, func() error { return f.store.KeepCode(f.Context(), team, "deployed again") })
		f.sweep(storage.UnusedCodeLifetime+time.Minute, "first")
		f.has(team, "unused", nil)
		for _, name := range []string{"first", "used again", "deployed again"} {
			f.has(team, name, []byte(name))
		}
	},
	"a namespace's code is listed and deleted": func(f *fixture) {
		f.expect(nil, func() error {
			return f.Store("theirs").PutCode(f.Context(), other, "a", io.NewSectionReader(strings.NewReader("a"), 0, 1))
		})
		owners := func(want ...storage.Owner) {
			f.expect(nil, func() error {
				got, err := f.store.CodeOwners(f.Context())
				if diff := cmp.Diff(want, got); diff != "" {
					return errors.New(diff)
				}
				return err
			})
		}
		owners(storage.Owner{Namespace: other}, storage.Owner{Namespace: team, IsOurs: true})
		f.expect(nil, func() error { return f.store.DeleteCode(f.Context(), team) })
		owners(storage.Owner{Namespace: other})
		f.has(team, "first", nil)
	},
}

func TestCode(t *testing.T) {
	for name, test := range behaviours {
		for setup, servers := range map[string]int{"one server": 1, "three servers, less one": 3} {
			t.Run(name+"/"+setup, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, servers, nil)
				f.put(team, "first", []byte("first"), nil)
				if servers > 1 {
					_, stream := f.raw()
					for _, s := range f.Servers {
						if s.Name() == stream.CachedInfo().Cluster.Leader {
							s.Shutdown()
						}
					}
				}
				f.has(team, "first", []byte("first"))
				test(f)
			})
		}
	}
}

func TestFullStoreKeepsNoPartOfAnObject(t *testing.T) {
	f := newFixture(t, 1, func(o *server.Options) { o.JetStreamMaxStore = 2 << 20 })
	f.put(team, "large", noise(3<<20), storage.ErrFull)
	f.has(team, "large", nil)
	f.put(team, "small", noise(1<<20), nil)
	f.has(team, "small", noise(1<<20))
}

func TestDamageIsNeverServedAndCanBeMended(t *testing.T) {
	for name, replacement := range map[string][]byte{"a chunk is lost": nil, "a chunk is wrong": []byte("wrong")} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1, nil)
			f.put(team, "a", []byte("right"), nil)
			js, stream := f.raw()
			chunk, err := stream.GetMsg(t.Context(), 1)
			f.must(errors.Join(err, stream.DeleteMsg(t.Context(), 1)))
			if replacement != nil {
				_, err := js.Publish(t.Context(), chunk.Subject, replacement)
				f.must(err)
			}
			f.has(team, "a", nil)
			f.put(team, "a", []byte("right"), nil)
			f.has(team, "a", []byte("right"))
		})
	}
}

func TestChunksOfADeadGatewayAreRemoved(t *testing.T) {
	f := newFixture(t, 1, nil)
	f.put(team, "first", []byte("first"), nil)
	js, stream := f.raw()
	_, err := js.Publish(t.Context(), "$O.stoke-code-v1-team-uid.C.abandoned", []byte("half"))
	f.must(err)
	for _, step := range []struct {
		after    time.Duration
		messages uint64
	}{{time.Minute, 3}, {2 * time.Hour, 2}} {
		f.sweep(step.after, "first")
		if info, err := stream.Info(t.Context()); err != nil || info.State.Msgs != step.messages {
			t.Errorf("After %s the stream is %+v (%v), want %d messages", step.after, info, err, step.messages)
		}
	}
}

func TestCredentialsAreReadForEachConnection(t *testing.T) {
	f := newFixture(t, 1, func(o *server.Options) { o.Username, o.Password = "stoke", "new" })
	f.Configure(func(s *config.StoreSettings) { s.Secret = "store-credentials" })
	secrets := f.Kube.CoreV1().Secrets("stoke-system")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "store-credentials"}, Data: map[string][]byte{"username": []byte("stoke"), "password": []byte("old")}}
	_, err := secrets.Create(t.Context(), secret, metav1.CreateOptions{})
	f.must(err)
	f.put(team, "a", []byte("a"), nats.ErrAuthorization)
	secret.Data["password"] = []byte("new\r\n")
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	f.must(err)
	f.put(team, "a", []byte("a"), nil)
}

// The fixture is the folder of a server that held format 1. It must open in every later release, and is never rewritten.
func TestFormat1(t *testing.T) {
	const saved = "testdata/format-1"
	dir := t.TempDir()
	_, missing := os.Stat(saved)
	if missing == nil {
		if err := os.CopyFS(dir, os.DirFS(saved)); err != nil {
			t.Fatal(err)
		}
	}
	f := newFixture(t, 1, func(o *server.Options) { o.StoreDir = dir })
	if missing != nil && *update {
		f.put(team, "unused", []byte("unused"), nil)
		f.sweep(0, "")
		f.put(team, "first", []byte("first"), nil)
		f.Servers[0].Shutdown()
		f.must(os.CopyFS(saved, os.DirFS(dir)))
		return
	}
	owners, err := f.store.CodeOwners(t.Context())
	if diff := cmp.Diff([]storage.Owner{{Namespace: team, IsOurs: true}}, owners); diff != "" || err != nil {
		t.Fatalf("CodeOwners() = %v (-want +got):\n%s", err, diff)
	}
	f.has(team, "unused", []byte("unused"))
	f.sweep(2*storage.UnusedCodeLifetime, "")
	f.has(team, "unused", nil)
	f.has(team, "first", []byte("first"))
}
