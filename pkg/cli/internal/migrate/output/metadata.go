package output

import (
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
)

var (
	// bookkeeping matches the labels and annotations in which tools and controllers keep their own records.
	bookkeeping = regexp.MustCompile(`^(fission-(name|uid)|kubectl\.kubernetes\.io/last-applied-configuration|client\.knative\.dev/.*|` +
		`serving\.knative\.dev/(creator|lastModifier|lastPinned|no-gc|routes?|routingState(Modified)?|service(UID)?|configuration(UID|Generation)?))$`)

	// setting matches the labels and annotations that configure the old platform, and would have no effect on a Stoke
	// object.
	setting = regexp.MustCompile(`(^|\.)(knative\.dev|fission\.io|run\.googleapis\.com)/`)
)

// Meta returns the metadata of an object that is made from a document and named after it.
func (s *Set) Meta(from *input.Document, kind string) metav1.ObjectMeta {
	if from.Namespace == "" && s.moveTo == "" && s.home(from) != metav1.NamespaceDefault {
		s.Hint("some objects name no namespace, and others name " + s.only + "; apply the output with --namespace " + s.only)
	}
	old := from.Root.Get("metadata")
	IgnoreServerFields(from.Root)
	return metav1.ObjectMeta{
		Namespace:   s.Namespace(from),
		Name:        s.Name(from, kind, from.Name),
		Labels:      UsersOwn(old.Get("labels")),
		Annotations: UsersOwn(old.Get("annotations")),
	}
}

// IgnoreServerFields marks as read the fields that a cluster, and not its user, writes into an object.
func IgnoreServerFields(object *input.Field) {
	object.Get("status").Ignore()
	for _, key := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
		"selfLink", "managedFields", "finalizers", "ownerReferences",
	} {
		object.Get("metadata", key).Ignore()
	}
}

// UsersOwn returns the labels or annotations that are worth copying. It leaves the old platform's settings unread.
func UsersOwn(entries *input.Field) map[string]string {
	own := map[string]string{}
	for _, entry := range entries.Entries() {
		if bookkeeping.MatchString(entry.Key()) {
			entry.Ignore()
		} else if !setting.MatchString(entry.Key()) {
			own[entry.Key()] = entry.Text()
		}
	}
	if len(own) == 0 {
		return nil
	}
	return own
}
