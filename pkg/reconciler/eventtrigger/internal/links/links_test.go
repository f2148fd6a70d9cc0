package links

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

func TestLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", UID: "pod"}, Status: corev1.PodStatus{PodIP: "192.0.2.1"}}
		key := types.NamespacedName{Namespace: "ns", Name: "orders"}
		var reports, changes atomic.Int32
		connections := make(chan net.Conn, 1)
		ls := New(t.Context(), Options{
			Dial: func(context.Context, *corev1.Pod) (net.Conn, error) {
				select {
				case conn := <-connections:
					return conn, nil
				default:
					return nil, errors.New("refused")
				}
			},
			OnReport: func(types.NamespacedName) { reports.Add(1) }, OnLink: func(*corev1.Pod) { changes.Add(1) },
		})
		expect := func(want string) {
			t.Helper()
			synctest.Wait()
			isConnected, err := ls.State(pod)
			testutil.Check(t, "The state", want, fmt.Sprintf("%t %v, %d holders, %d reports, %d changes", isConnected, err, len(ls.Holders(key)), reports.Load(), changes.Load()))
		}
		ls.Add(pod)
		expect("false <nil>, 0 holders, 0 reports, 0 changes")
		time.Sleep(2 * patience)
		expect("false refused, 0 holders, 0 reports, 1 changes")

		near, far := net.Pipe()
		connections <- near
		testutil.CheckError(t, json.NewEncoder(far).Encode(subscription.Reports{"orders": {Message: strings.Repeat("x", 1<<20)}, "../other": {}}), "")
		expect("true <nil>, 1 holders, 1 reports, 2 changes")
		testutil.Check(t, "The length of the message", maxTextBytes, len(ls.Holders(key)["pod"].Message))
		testutil.Check(t, "The holders in another namespace", 0, len(ls.Holders(types.NamespacedName{Namespace: "other", Name: "orders"})))

		ls.Send("pod", key, nil)
		var command subscription.Command
		testutil.CheckError(t, json.NewDecoder(far).Decode(&command), "")
		testutil.Check(t, "The command", subscription.Command{Name: "orders"}, command)

		// A pod that has gone silent holds nothing.
		time.Sleep(3*subscription.Heartbeat + time.Second)
		expect("false <nil>, 0 holders, 2 reports, 3 changes")
		ls.Remove(pod)
	})
}
