package references

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	kubefake "k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"
)

// fixture is an API server whose two views agree. Objects and readers are written namespace/name.
type fixture struct {
	t        *testing.T
	kube     *kubefake.Clientset
	metadata *metadatafake.FakeMetadataClient
	tracker  *Tracker
	version  int

	mu       sync.Mutex
	enqueued sets.Set[string]
	watches  map[*apiwatch.RaceFreeFakeWatcher]string
}

func withCache(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		scheme := metadatafake.NewTestScheme()
		check(t, "AddMetaToScheme()", nil, metav1.AddMetaToScheme(scheme))
		f := &fixture{
			t: t, kube: kubefake.NewSimpleClientset(), metadata: metadatafake.NewSimpleMetadataClient(scheme),
			enqueued: sets.New[string](), watches: map[*apiwatch.RaceFreeFakeWatcher]string{},
		}
		f.metadata.PrependWatchReactor("*", func(action clienttesting.Action) (bool, apiwatch.Interface, error) {
			w, err := f.metadata.Tracker().Watch(action.GetResource(), action.GetNamespace())
			f.mu.Lock()
			defer f.mu.Unlock()
			f.watches[w.(*apiwatch.RaceFreeFakeWatcher)] = action.GetNamespace() + "/" + action.GetResource().Resource
			return true, w, err
		})
		f.tracker = NewCache(t.Context(), f.kube, f.metadata).NewTracker(func(key types.NamespacedName) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.enqueued.Insert(key.String())
		})
		test(t, f)
	})
}

func keyOf(text string) types.NamespacedName {
	namespace, name, _ := strings.Cut(text, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// put writes an object with one key, or deletes it if the value is empty.
func (f *fixture) put(kind Kind, object, value string) {
	f.version++
	key, resource := keyOf(object), corev1.SchemeGroupVersion.WithResource(resources[kind])
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, ResourceVersion: strconv.Itoa(f.version)}
	write := func(tracker clienttesting.ObjectTracker, obj runtime.Object) {
		if value == "" {
			check(f.t, "Delete()", nil, tracker.Delete(resource, key.Namespace, key.Name))
		} else if tracker.Update(resource, obj, key.Namespace) != nil {
			check(f.t, "Create()", nil, tracker.Create(resource, obj, key.Namespace))
		}
	}
	write(f.kube.Tracker(), map[Kind]runtime.Object{
		Secret:    &corev1.Secret{ObjectMeta: meta, Data: content(value)},
		ConfigMap: &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"key": value}},
	}[kind])
	write(f.metadata.Tracker(), &metav1.PartialObjectMetadata{ObjectMeta: meta})
}

func content(value string) Content {
	if value == "" {
		return nil
	}
	return Content{"key": []byte(value)}
}

// pass reads one object, and returns once the informers are at rest.
func (f *fixture) pass(reader string, kind Kind, name string) Content {
	f.t.Helper()
	pass := f.tracker.Begin(keyOf(reader))
	got, err := pass.Read(f.t.Context(), kind, name)
	check(f.t, "Read()", nil, err)
	pass.End()
	time.Sleep(time.Second)
	return got
}

// woken takes the readers that have been enqueued.
func (f *fixture) woken() []string {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.enqueued.Clear()
	return sets.List(f.enqueued)
}

func (f *fixture) watched() (scopes []string) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for w, scope := range f.watches {
		if !w.IsStopped() {
			scopes = append(scopes, scope)
		}
	}
	slices.Sort(scopes)
	return scopes
}

func (f *fixture) fetches() (objects []string) {
	for _, action := range f.kube.Actions() {
		objects = append(objects, action.GetNamespace()+"/"+action.(clienttesting.GetAction).GetName())
	}
	return objects
}

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want, +got):\n%s", what, diff)
	}
}

func TestOnlyReadersAreEnqueued(t *testing.T) {
	for kind, otherKind := range map[Kind]Kind{Secret: ConfigMap, ConfigMap: Secret} {
		t.Run(string(kind), func(t *testing.T) {
			withCache(t, func(t *testing.T, f *fixture) {
				f.pass("a/first", kind, "db")
				f.pass("a/second", kind, "db")
				f.pass("a/other-name", kind, "cache")
				f.pass("a/other-kind", otherKind, "db")
				f.pass("b/other-namespace", kind, "db")
				f.woken()
				for _, value := range []string{"created", "changed", "", "created again"} {
					f.put(kind, "a/db", value)
					check(t, "Enqueued by "+strconv.Quote(value), []string{"a/first", "a/second"}, f.woken())
					got := f.pass("a/first", kind, "db")
					check(t, "Content", content(value), got)
					check(t, "Whether it exists", value != "", got != nil)
				}
			})
		})
	}
}

func TestOnlyReferencedContentIsFetchedAndOnlyOnce(t *testing.T) {
	withCache(t, func(t *testing.T, f *fixture) {
		f.put(Secret, "a/db", "1")
		f.put(Secret, "a/unreferenced", "1")
		f.pass("a/first", Secret, "db") // The informer's first list may overtake this fetch.
		f.pass("a/first", Secret, "db")
		check(t, "Fetched", []string{"a/db"}, slices.Compact(f.fetches()))
		f.woken()

		f.kube.ClearActions()
		f.put(Secret, "a/unreferenced", "2")
		check(t, "Content", content("1"), f.pass("a/second", Secret, "db"))
		check(t, "Fetched later", nil, f.fetches())
		check(t, "Enqueued", nil, f.woken())
	})
}

func TestWatchesStopWithTheirLastReader(t *testing.T) {
	withCache(t, func(t *testing.T, f *fixture) {
		check(t, "At first", nil, f.watched())
		f.pass("a/first", Secret, "db")
		f.pass("a/second", Secret, "db")
		f.pass("b/third", ConfigMap, "flags")
		check(t, "With three readers", []string{"a/secrets", "b/configmaps"}, f.watched())

		f.tracker.Forget(keyOf("a/first"))
		f.woken()
		f.put(Secret, "a/db", "1")
		check(t, "Enqueued once one has gone", []string{"a/second"}, f.woken())

		f.pass("a/second", Secret, "db")
		f.pass("a/second", ConfigMap, "flags")
		f.tracker.Forget(keyOf("b/third"))
		check(t, "Once the others read something else, or go", []string{"a/configmaps"}, f.watched())
		f.put(Secret, "a/db", "2")
		check(t, "What changed while unwatched", content("2"), f.pass("a/first", Secret, "db"))
	})
}

func TestFetchThatAChangeOvertakesIsNotKept(t *testing.T) {
	withCache(t, func(t *testing.T, f *fixture) {
		f.put(Secret, "a/db", "old")
		f.pass("a/other", Secret, "other")
		change := sync.OnceFunc(func() { f.put(Secret, "a/db", "new"); synctest.Wait() })
		f.kube.PrependReactor("get", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
			defer change()
			return clienttesting.ObjectReaction(f.kube.Tracker())(action)
		})
		f.woken()
		check(t, "The overtaken read", content("old"), f.pass("a/fn", Secret, "db"))
		check(t, "Enqueued", []string{"a/fn"}, f.woken())
		check(t, "The next read", content("new"), f.pass("a/fn", Secret, "db"))
	})
}

func TestDeletionBeforeTheFirstListIsNoticed(t *testing.T) {
	withCache(t, func(t *testing.T, f *fixture) {
		f.put(Secret, "a/db", "1")
		deleted := make(chan struct{})
		f.metadata.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) { <-deleted; return false, nil, nil })
		f.pass("a/fn", Secret, "db")
		f.put(Secret, "a/db", "")
		close(deleted)
		time.Sleep(time.Second)
		check(t, "Enqueued", []string{"a/fn"}, f.woken())
		check(t, "Content", nil, f.pass("a/fn", Secret, "db"))
	})
}

func TestFailedFetchIsNotTakenForAbsence(t *testing.T) {
	withCache(t, func(t *testing.T, f *fixture) {
		f.put(Secret, "a/db", "1")
		outage := errors.New("outage")
		f.kube.PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return outage != nil, nil, outage })
		pass := f.tracker.Begin(keyOf("a/fn"))
		if _, err := pass.Read(t.Context(), Secret, "db"); !errors.Is(err, outage) {
			t.Errorf("Read() = %v, want %v", err, outage)
		}
		pass.End()
		outage = nil
		check(t, "After the outage", content("1"), f.pass("a/fn", Secret, "db"))
	})
}
