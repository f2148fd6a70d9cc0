package podlogs

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"stoke.dev/stoke/pkg/cli/internal/clitest"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/terminal"
)

func line(tenths int, text string) string {
	return fmt.Sprintf("2030-01-01T00:00:00.%dZ %s\n", tenths, text)
}

func pod(name string) corev1.Pod { return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}} }

func newPrinter(t *testing.T, pods []corev1.Pod, logs http.HandlerFunc) (*Printer, *clitest.Output) {
	api := http.NewServeMux()
	api.Handle("/api/v1/namespaces/dev/pods/{pod}/log", logs)
	api.HandleFunc("/api/v1/namespaces/dev/pods", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(corev1.PodList{Items: pods})
	})
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	client, output := &kube.Client{Kube: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), Namespace: "dev"}, &clitest.Output{}
	return &Printer{Client: client, Function: "shop", Out: output, Progress: terminal.NewProgress(io.Discard), Tail: -1, Prefix: true}, output
}

func TestPrintMergesByTimeAndReportsWhatItMissed(t *testing.T) {
	printer, output := newPrinter(t, []corev1.Pod{pod("a"), pod("starting"), pod("lost"), pod("b")}, func(w http.ResponseWriter, r *http.Request) {
		switch r.PathValue("pod") {
		case "a":
			fmt.Fprint(w, line(1, "one"), line(3, "\x1b[2Jthree\r"))
		case "b":
			fmt.Fprint(w, line(2, "two"), "2030-01-01T00:00:00.4Z no end")
		case "starting":
			http.Error(w, "waiting to start", http.StatusBadRequest)
		default:
			http.Error(w, "the node is down", http.StatusInternalServerError)
		}
	})
	clitest.WantError(t, printer.Print(t.Context()), "the node is down")
	if want := "[a] one\n[b] two\n[a] \\x1b[2Jthree\n[b] no end\n"; output.String() != want {
		t.Errorf("Got %q, want %q", output, want)
	}
}

func TestFollowResumesWithNoGapAndNoRepeat(t *testing.T) {
	var calls atomic.Int32
	printer, output := newPrinter(t, nil, func(w http.ResponseWriter, r *http.Request) {
		switch calls.Add(1) {
		case 1:
			http.Error(w, "waiting to start", http.StatusBadRequest)
		case 2:
			fmt.Fprint(w, line(1, "one"), line(2, "two"))
		default:
			if r.URL.Query().Has("tailLines") || !r.URL.Query().Has("sinceTime") {
				t.Errorf("Resumed with %s", r.URL.RawQuery)
			}
			fmt.Fprint(w, line(1, "one"), line(2, "two"), line(3, "three"))
		}
	})
	followed, pods := new(pod("a")), cache.NewStore(cache.MetaNamespaceKeyFunc)
	clitest.Must(t, pods.Add(followed))
	ended := make(chan error)
	go func() {
		ended <- printer.followPod(context.Background(), pods, followed, &corev1.PodLogOptions{TailLines: new(int64(2))})
	}()
	output.Await(t, "three", 1)
	clitest.Must(t, pods.Delete(followed))
	clitest.Must(t, <-ended)
	if want := "[a] one\n[a] two\n[a] three\n"; output.String() != want {
		t.Errorf("Got %q, want %q", output, want)
	}
}
