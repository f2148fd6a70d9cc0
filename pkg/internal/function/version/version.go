package version

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// Version is all that a function's pod is given, ready to hand to an agent with no further look-up.
type Version struct {
	Revision string
	Digest   string

	// Template is the digest of the pod template that the version runs on.
	Template string

	// Inputs are the Secrets and ConfigMaps whose content goes into Digest.
	Inputs []v1.Input

	// MayDiffer says that a pod of this version may hold an earlier value of a Secret, which Redact does not know.
	MayDiffer bool

	// These fields point to the cache's byte slices instead of copying them, so a Secret that many functions use is held
	// in memory only once.
	request claim.Request
	env     []variable
	secrets [][]byte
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
	fromPool, err := r.poolVolumes(ctx, s.PoolVolumes)
	if err != nil {
		return nil, err
	}
	download, err := r.download(ctx, &s.Spec.Source)
	if err != nil {
		return nil, err
	}
	if download != nil {
		download.Store = s.Store
	}
	if source := s.Spec.Source.ConfigMap; source != nil {
		r.dependOn(references.ConfigMap, source.Name, references.Content(s.Code))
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
		MayDiffer: fromPool || slices.ContainsFunc(s.Spec.Secrets, func(m v1.Mount) bool { return !ptr.Deref(m.Reload, true) }),
		env:       env,
		secrets:   r.secrets,
		request: claim.Request{
			Holder:   claim.Holder{Function: fn.Name, FunctionUID: string(fn.UID), Revision: s.Name, Version: sum},
			Entry:    s.Entry(),
			Code:     s.Code,
			Download: download,
			Secrets:  secrets,
			Configs:  configs,
		},
	}, nil
}

// Request returns the claim that loads the version into pod.
func (v *Version) Request(pod *corev1.Pod, limits *v1.Limits) *claim.Request {
	request := v.request
	request.Env, request.Hidden = environ(v.env, pod), v.hidden()
	request.Timeout, request.CallTimeout = limits.StartTimeout.Duration, limits.Timeout.Duration
	return &request
}

// IsStored reports whether the version's source is source.stored.
func (v *Version) IsStored() bool {
	return v.request.Download != nil && v.request.Download.Stored != ""
}

// Candidate returns what a warm pod needs in order to prefetch stored code.
func (v *Version) Candidate(usedAt time.Time) claim.Candidate {
	return claim.Candidate{Entry: v.request.Entry, Download: v.request.Download, UsedAt: usedAt}
}

// Redact removes the version's Secret values from text.
func (v *Version) Redact(text string) string { return claim.Redact(text, v.hidden()) }

func (v *Version) hidden() (lines []string) {
	for _, value := range v.secrets {
		lines = slices.AppendSeq(lines, linesToHide(value))
	}
	return lines
}

// minHiddenBytesOfBinary is the shortest run of text that is redacted from a binary value, such as a key store. Each
// megabyte of binary data has tens of thousands of shorter runs that are valid text only by chance.
const minHiddenBytesOfBinary = 8

// linesToHide splits a Secret's value into the lines to redact. Each line is redacted separately, because a message or
// the tail of a log may contain only part of a key or a settings file.
func linesToHide(secret []byte) iter.Seq[string] {
	shortest := claim.MinHiddenBytes
	if bytes.IndexByte(secret, 0) >= 0 {
		shortest = minHiddenBytesOfBinary
	}
	return func(yield func(string) bool) {
		for line := range strings.Lines(strings.ToValidUTF8(string(secret), "\n")) {
			if line = strings.TrimSpace(line); len(line) >= shortest && !yield(line) {
				return
			}
		}
	}
}

// resolver gathers, while it reads references, what the version needs to know about all of them.
type resolver struct {
	reader  Reader
	owner   types.UID
	budget  budget
	secrets [][]byte
	inputs  map[input]references.Content
}

// use records that a value from src goes into the pod under a name. It charges the budget, and remembers a Secret's value
// for redaction.
func (r *resolver) use(src source, name string, value []byte) error {
	if src.kind == references.Secret {
		r.secrets = append(r.secrets, value)
		for range linesToHide(value) {
			r.budget.secretLines++
		}
	}
	return r.budget.spend(len(name)+len(value), string(src.kind), src.name)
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
			name := strings.TrimPrefix(path.Join(MountDir(mount, root), key), root+"/")
			if err := r.use(source{kind: kind, name: mount.Name}, name, value); err != nil {
				return nil, err
			}
			files[name] = value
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
