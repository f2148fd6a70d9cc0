package announce

import (
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const controllerKey Key = "controller"

func TestSigned(t *testing.T) {
	key := controllerKey.For("function")
	genuine := key.Announce("pod", "10.0.0.1")
	if !key.Signed(genuine) {
		t.Error("A genuine announcement was refused")
	}
	for name, a := range map[string]Announcement{
		"another address":        {PodUID: "pod", IP: "10.0.0.2", Signature: genuine.Signature},
		"another pod":            {PodUID: "other", IP: "10.0.0.1", Signature: genuine.Signature},
		"no signature":           {PodUID: "pod", IP: "10.0.0.1"},
		"another function's key": controllerKey.For("other").Announce("pod", "10.0.0.1"),
	} {
		if key.Signed(a) {
			t.Errorf("An announcement with %s was believed", name)
		}
	}
}

func TestOnlyAnAnnouncementOfItsOwnSourceIsReceived(t *testing.T) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	received, own := Receive(conn), controllerKey.Announce("pod", "127.0.0.1")
	oversized := controllerKey.Announce(strings.Repeat("x", maxBytes), "127.0.0.1")
	for _, a := range []Announcement{controllerKey.Announce("pod", "10.0.0.1"), oversized, own} {
		if err := Send(t.Context(), conn.LocalAddr().String(), a); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(own, <-received); diff != "" {
		t.Errorf("Received (-want, +got):\n%s", diff)
	}
	conn.Close()
	if a, open := <-received; open {
		t.Errorf("Also received %v", a)
	}
}
