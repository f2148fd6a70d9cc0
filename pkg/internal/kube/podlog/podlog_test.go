package podlog

import (
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/internal/kube/podlog/podlogtest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

const (
	stamp = "2030-01-01T00:00:00.000000001Z "
	cut   = " [stoke] The line is cut here, at 256 KiB."
	gap   = "[stoke] Lines may be missing here: the node rotated or removed the log before they were read."
)

func TestScan(t *testing.T) {
	full := strings.Repeat("x", MaxLineBytes)
	for name, test := range map[string]struct {
		log     string
		then    error
		want    []string
		wantErr string
	}{
		"line ends":                 {log: stamp + "a\r\n" + stamp + "\n" + stamp + " b \n" + stamp + "no end", want: []string{"a", "", " b ", "no end"}},
		"binary":                    {log: stamp + "\x00\xff\xfe\x1b\n", want: []string{"\x00\uFFFD\x1b"}},
		"the longest line":          {log: stamp + full + "\n", want: []string{full}},
		"a byte more":               {log: stamp + full + "y\n" + stamp + "next\n", want: []string{full + cut, "next"}},
		"a cut within a character":  {log: stamp + full[1:] + "é" + full + "\n", want: []string{full[1:] + cut}},
		"binary that grows as text": {log: stamp + strings.Repeat("a\xff", MaxLineBytes/2) + "\n", want: []string{strings.Repeat("a\uFFFD", MaxLineBytes/4) + cut}},
		"a line that does not end":  {log: stamp + strings.Repeat("x", 2*MaxAwaitedBytes), then: io.ErrUnexpectedEOF, want: []string{full + cut}, wantErr: "unexpected EOF"},
		"the end of an older line":  {log: "rest\n" + stamp + "a\n", want: []string{"a"}},
		"a broken stream":           {log: stamp + "a\n" + stamp + "hal", then: io.ErrUnexpectedEOF, want: []string{"a"}, wantErr: "unexpected EOF"},
		"the kubelet's failure":     {log: stamp + "a\nfailed to create fsnotify watcher", want: []string{"a"}, wantErr: "the kubelet said: failed to create"},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			log := io.MultiReader(strings.NewReader(test.log), iotest.ErrReader(cmp.Or(test.then, io.EOF)))
			testutil.CheckError(t, scan(log, func(line Line) error { got = append(got, line.Text); return nil }), test.wantErr)
			if !slices.Equal(test.want, got) {
				t.Errorf("Got %.60q, want %.60q", got, test.want)
			}
		})
	}
}

func newReader(node *podlogtest.Node) *Reader {
	return NewReader(node.Client.CoreV1(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a"}})
}

func readAll(t *testing.T, r *Reader) (texts []string) {
	t.Helper()
	testutil.CheckError(t, r.Read(t.Context(), Options{}, func(line Line) error { texts = append(texts, line.Text); return nil }), "")
	return texts
}

func TestReadersResumeOneAnotherWhateverTheTimestamps(t *testing.T) {
	random, node := rand.New(rand.NewPCG(1, 2)), podlogtest.Start(t)
	steps := []time.Duration{0, 0, 0, -time.Millisecond, time.Nanosecond, 10 * time.Millisecond, 499 * time.Millisecond}
	want := podlogtest.Numbered(1, 1000)
	for _, text := range want {
		node.PrintAfter(steps[random.IntN(len(steps))], "a", text)
	}
	var got []string
	for position, err := (time.Time{}), io.EOF; err != nil; {
		r, left := newReader(node), random.IntN(20)
		r.Position = position
		err = r.Read(t.Context(), Options{}, func(line Line) error {
			if left--; left < 0 {
				return io.ErrShortWrite
			}
			got = append(got, line.Text)
			return nil
		})
		if position = r.Position; err != nil && !errors.Is(err, io.ErrShortWrite) {
			t.Fatal(err)
		}
	}
	testutil.Check(t, "Lines", want, got)
}

func TestRestartsAndRotation(t *testing.T) {
	node := podlogtest.Start(t)
	r := newReader(node)
	node.Print("a", "1")
	node.Restart("a")
	node.Print("a", "2")
	testutil.Check(t, "At first", []string{"1", "2"}, readAll(t, r))
	testutil.Check(t, "With nothing new", nil, readAll(t, r))

	node.Print("a", "last words")
	node.Restart("a")
	node.Print("a", "3")
	testutil.Check(t, "After a restart", []string{"last words", "3"}, readAll(t, r))

	node.Print("a", "lost")
	node.Restart("a")
	node.Print("a", "4")
	node.Restart("a")
	testutil.Check(t, "After two restarts", []string{gap, "4"}, readAll(t, r))

	node.Print("a", podlogtest.Numbered(5, 9)...)
	readAll(t, r)
	node.Print("a", "lost")
	node.Rotate("a")
	node.Print("a", "10")
	testutil.Check(t, "After a rotation", []string{gap, "10"}, readAll(t, r))

	node.Refuse("a", http.StatusNotFound)
	if err := r.Read(t.Context(), Options{}, nil); !IsAbsent(err) {
		t.Errorf("The error for a deleted pod is %v", err)
	}
}

func TestSinceIsExact(t *testing.T) {
	node := podlogtest.Start(t)
	r := newReader(node)
	node.Print("a", "1", "2")
	r.Since = node.Now()
	node.Print("a", "3")
	testutil.Check(t, "Lines", []string{"2", "3"}, readAll(t, r))
}
