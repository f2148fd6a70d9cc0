package version

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/references"
)

// input is an object, other than the Function, whose content goes into a version.
type input struct{ kind, name string }

// dependOn adds content to the version's digest, so that a change to it replaces the pods.
func (r *resolver) dependOn(kind references.Kind, name string, content references.Content) {
	in := input{string(kind), name}
	if r.inputs[in] == nil {
		r.inputs[in] = references.Content{}
	}
	for key, value := range content {
		r.inputs[in][key] = value
	}
}

// digests returns a keyed digest of each input, so that a status can tell which one has changed.
func (r *resolver) digests(key []byte) (inputs []v1.Input, _ error) {
	for in, content := range r.inputs {
		sum, err := digest(key, []any{r.owner, content})
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, v1.Input{Kind: in.kind, Name: in.name, Digest: sum})
	}
	slices.SortFunc(inputs, func(a, b v1.Input) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return inputs, nil
}

func digest(key []byte, value any) (string, error) {
	mac := hmac.New(sha256.New, key)
	err := json.NewEncoder(mac).Encode(value)
	return hex.EncodeToString(mac.Sum(nil)[:8]), err
}

// volumeSource is a Secret or ConfigMap that the kubelet mounts: the keys that items name, or all if they name none.
type volumeSource struct {
	source
	items []corev1.KeyToPath
}

func sourcesOf(volumes []v1.Volume) (found []volumeSource) {
	var sources []corev1.VolumeProjection
	for _, v := range volumes {
		switch {
		case v.Secret != nil:
			name := corev1.LocalObjectReference{Name: v.Secret.SecretName}
			sources = append(sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{LocalObjectReference: name, Items: v.Secret.Items, Optional: v.Secret.Optional}})
		case v.ConfigMap != nil:
			c := v.ConfigMap
			sources = append(sources, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: c.LocalObjectReference, Items: c.Items, Optional: c.Optional}})
		case v.Projected != nil:
			sources = append(sources, v.Projected.Sources...)
		}
	}
	for _, s := range sources {
		if p := s.Secret; p != nil {
			found = append(found, volumeSource{source{references.Secret, p.Name, ptr.Deref(p.Optional, false)}, p.Items})
		} else if p := s.ConfigMap; p != nil {
			found = append(found, volumeSource{source{references.ConfigMap, p.Name, ptr.Deref(p.Optional, false)}, p.Items})
		}
	}
	return found
}

// volumes reads the Secrets and ConfigMaps that the kubelet will mount. Stoke does not deliver their content, but must
// replace the pods when it changes.
func (r *resolver) volumes(ctx context.Context, volumes []v1.Volume) error {
	for _, src := range sourcesOf(volumes) {
		mounted, err := r.volume(ctx, src)
		if err != nil {
			return err
		}
		r.dependOn(src.kind, src.name, mounted)
	}
	return nil
}

// poolVolumes reads the Secrets that a pool's pods mount, only so that their values can be redacted, and reports whether
// there are any. They do not count towards the version: warm pods mounted them before any change, so a newly claimed pod
// would be no more up to date. A missing Secret is ignored, because the Environment reports it.
func (r *resolver) poolVolumes(ctx context.Context, volumes []v1.Volume) (bool, error) {
	secrets := slices.DeleteFunc(sourcesOf(volumes), func(src volumeSource) bool { return src.kind != references.Secret })
	for _, src := range secrets {
		src.optional = true
		if _, err := r.volume(ctx, src); err != nil {
			return false, err
		}
	}
	return len(secrets) > 0, nil
}

func (r *resolver) volume(ctx context.Context, src volumeSource) (references.Content, error) {
	content, err := read(ctx, r.reader, src.kind, src.name, src.optional)
	if err != nil {
		return nil, err
	}
	mounted := content
	if len(src.items) > 0 {
		mounted = references.Content{}
	}
	for _, item := range src.items {
		if value, exists := content[item.Key]; exists {
			mounted[item.Key] = value
		} else if !src.optional {
			return nil, src.lacks(item.Key)
		}
	}
	for key, value := range mounted {
		if err := r.use(src.source, key, value); err != nil {
			return nil, err
		}
	}
	return mounted, nil
}
