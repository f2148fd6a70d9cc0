package version

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/claim"
	"stoke.dev/stoke/pkg/internal/problem"
	"stoke.dev/stoke/pkg/internal/references"
)

const (
	// maxReferencedBytes fits the agent's memory limit.
	maxReferencedBytes = 16 << 20

	// A shorter Secret value, such as 1 or yes, would blot out parts of any message.
	minHiddenBytes = 4
)

// Version is all that a function's pod is given, ready to hand to an agent with no further look-up.
type Version struct {
	Revision string
	Digest   string

	// Template is the digest of the pods on which it runs.
	Template string

	// Inputs are the Secrets and ConfigMaps that the digest follows.
	Inputs []v1.Input

	// MayDiffer says that a pod of this version may hold an earlier value of a Secret, which Redact does not know.
	MayDiffer bool

	request claim.Request
	env     []variable
}

// Resolve returns the version of one of fn's revisions. The key keeps the digest from revealing Secrets.
func Resolve(ctx context.Context, reader Reader, key []byte, fn *v1.Function, s *Snapshot, template string) (*Version, error) {
	r := &resolver{reader: reader, owner: fn.UID, inputs: map[input]references.Content{}}
	env, err := r.variables(ctx, &s.Spec)
	if err != nil {
		return nil, err
	}
	secrets, err := r.files(ctx, references.Secret, stoke.SecretsDir, s.Spec.Secrets)
	if err != nil {
		return nil, err
	}
	configs, err := r.files(ctx, references.ConfigMap, stoke.ConfigsDir, s.Spec.ConfigMaps)
	if err != nil {
		return nil, err
	}
	if err := r.volumes(ctx, s.Spec.Pod.Volumes); err != nil {
		return nil, err
	}
	download, err := r.download(ctx, &s.Spec.Source)
	if err != nil {
		return nil, err
	}
	if source := s.Spec.Source.ConfigMap; source != nil {
		r.dependOn(references.ConfigMap, source.Name, references.Content(s.Code))
	}
	if r.bytes > maxReferencedBytes {
		return nil, &problem.Error{
			Reason:  v1.ReasonReferencesTooLarge,
			Message: fmt.Sprintf("its Secrets and ConfigMaps hold %d bytes, more than the limit of %d MiB", r.bytes, maxReferencedBytes>>20),
		}
	}

	inputs, err := r.digests(key)
	if err != nil {
		return nil, err
	}
	sum, err := digest(key, []any{s.Name, template, fn.Annotations[stoke.RestartedAtAnnotationKey], inputs})
	if err != nil {
		return nil, err
	}
	return &Version{
		Revision:  s.Name,
		Digest:    sum,
		Inputs:    inputs,
		Template:  template,
		MayDiffer: slices.ContainsFunc(s.Spec.Secrets, func(m v1.Mount) bool { return !ptr.Deref(m.Reload, true) }),
		env:       env,
		request: claim.Request{
			Holder:   claim.Holder{Function: fn.Name, FunctionUID: string(fn.UID), Revision: s.Name, Version: sum},
			Handler:  s.Spec.Handler,
			Code:     s.Code,
			Download: download,
			Secrets:  secrets,
			Configs:  configs,
			Hidden:   r.hidden,
		},
	}, nil
}

// Request returns the claim that loads the version into pod.
func (v *Version) Request(pod *corev1.Pod, timeout time.Duration) *claim.Request {
	request := v.request
	request.Env, request.Timeout = environ(v.env, pod), timeout
	return &request
}

// Redact removes the version's Secret values from text.
func (v *Version) Redact(text string) string { return claim.Redact(text, v.request.Hidden) }

// resolver gathers, while it reads references, what the version needs to know about all of them.
type resolver struct {
	reader Reader
	owner  types.UID
	bytes  int
	hidden []string
	inputs map[input]references.Content
}

// use notes that a value goes into the pod.
func (r *resolver) use(kind references.Kind, value []byte) {
	r.bytes += len(value)
	if kind != references.Secret {
		return
	}
	// By lines, since a message or a log's tail may hold only some of a key or a file of settings.
	for line := range strings.Lines(strings.ToValidUTF8(string(value), "\n")) {
		if line = strings.TrimSpace(line); len(line) >= minHiddenBytes {
			r.hidden = append(r.hidden, line)
		}
	}
}

// files returns the mounts' files, by their paths below root.
func (r *resolver) files(ctx context.Context, kind references.Kind, root string, mounts []v1.Mount) (claim.Files, error) {
	files := claim.Files{}
	for _, mount := range mounts {
		content, err := read(ctx, r.reader, kind, mount.Name, mount.Optional)
		if err != nil {
			return nil, err
		}
		for key, value := range content {
			files[strings.TrimPrefix(path.Join(MountDir(mount, root), key), root+"/")] = value
			r.use(kind, value)
		}
		if ptr.Deref(mount.Reload, true) {
			r.dependOn(kind, mount.Name, content)
		}
	}
	return files, nil
}

// MountDir returns the directory of a mount's files, given the default root for its kind. The default is not
// stored, so that it follows an edit of the name.
func MountDir(mount v1.Mount, root string) string {
	return path.Clean(cmp.Or(mount.MountPath, path.Join(root, mount.Name)))
}
