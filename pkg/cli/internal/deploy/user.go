package deploy

import (
	"context"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/rollout"
	"stoke.dev/stoke/pkg/cli/internal/terminal"
)

// foundUserKey has the ID that deploy found in an image by itself, so that the next image's can replace it.
const foundUserKey = rollout.AnnotationPrefix + "found-user"

// UserFinder returns the ID of a user of an image. With no name it is the image's own user, and then it is nil unless
// the image gives that by name: the kubelet takes only a number as proof that it is not root.
type UserFinder func(ctx context.Context, image, name string) (*int64, error)

// findUser looks in the image where the user has named one, or has chosen none.
func (r *Request) findUser(ctx context.Context, existing *v1.Function, c *code, progress *terminal.Progress) (err error) {
	if r.UserName != "" {
		if c.user, err = r.FindUser(ctx, r.Image, r.UserName); err != nil {
			return fmt.Errorf("the ID of the user %q cannot be found: %w; give --user a number", r.UserName, err)
		}
		return nil
	}
	if r.Image == "" || r.FindUser == nil {
		return nil
	}
	edited := existing.DeepCopy()
	if err := r.apply(edited, c); err != nil || edited.Spec.Pod.RunAsUser != nil {
		return err
	}
	if c.user, err = r.FindUser(ctx, r.Image, ""); err != nil {
		// Only the nodes may be able to pull it. The last image's user is then the best guess.
		if id, err := strconv.ParseInt(existing.Annotations[foundUserKey], 10, 64); err == nil {
			c.user = &id
		}
	} else if c.user != nil {
		progress.Printf("The image names its user, whose ID is %d", *c.user)
	}
	return nil
}

// forgetFoundUser comes before the flags' edits.
func forgetFoundUser(fn *v1.Function) {
	if user := fn.Spec.Pod.RunAsUser; user != nil && strconv.FormatInt(*user, 10) == fn.Annotations[foundUserKey] {
		fn.Spec.Pod.RunAsUser = nil
	}
	delete(fn.Annotations, foundUserKey)
}

// applyUser comes after them.
func (r *Request) applyUser(fn *v1.Function, c *code) {
	if c.user == nil {
		return
	}
	fn.Spec.Pod.RunAsUser = c.user
	if r.UserName == "" {
		metav1.SetMetaDataAnnotation(&fn.ObjectMeta, foundUserKey, strconv.FormatInt(*c.user, 10))
	}
}
