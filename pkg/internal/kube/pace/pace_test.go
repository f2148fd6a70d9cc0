package pace

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
)

func key(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func TestTurns(t *testing.T) {
	var turns Turns
	start := time.Unix(0, 0)
	for _, step := range []struct {
		name     string
		key      types.NamespacedName
		at, want time.Duration
		forget   string
	}{
		{name: "the first goes at once", key: key("a", "one")},
		{name: "the second waits", key: key("a", "two"), want: time.Second},
		{name: "the third waits longer", key: key("a", "three"), want: 2 * time.Second},
		{name: "asking again keeps the place", key: key("a", "two"), at: time.Second / 2, want: time.Second / 2},
		{name: "another namespace has its own line", key: key("b", "one"), at: time.Second / 2},
		{name: "a place that is given up is free", key: key("a", "three"), at: time.Second, forget: "two"},
		{name: "the line goes on from the last turn", key: key("a", "one"), at: time.Second, want: time.Second},
	} {
		turns.Forget(key("a", step.forget))
		if diff := cmp.Diff(step.want, turns.Wait(step.key, start.Add(step.at), time.Second)); diff != "" {
			t.Errorf("%s (-want, +got):\n%s", step.name, diff)
		}
	}
}

func TestPlacesOfAnotherLeadersKeysAreFree(t *testing.T) {
	var turns Turns
	now := time.Unix(0, 0)
	for _, name := range []string{"gone ahead", "moved", "kept"} {
		turns.Wait(key("a", name), now, time.Second)
	}
	turns.ForgetAll(func(k types.NamespacedName) bool { return k == key("a", "moved") })
	if got := turns.Wait(key("a", "new"), now, time.Second); got != 2*time.Second {
		t.Errorf("Wait() = %v, want the second place", got)
	}
}

func TestSooner(t *testing.T) {
	for _, test := range [][3]time.Duration{{0, 0, 0}, {0, 2, 2}, {1, 2, 1}, {-1, 2, 2}, {-1, -2, 0}} {
		if a, b, want := test[0], test[1], test[2]; Sooner(a, b) != want || Sooner(b, a) != want {
			t.Errorf("Sooner(%d, %d) = %d, and %d the other way round; want %d", a, b, Sooner(a, b), Sooner(b, a), want)
		}
	}
}
