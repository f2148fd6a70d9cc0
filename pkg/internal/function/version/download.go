package version

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// DownloadOf returns what the agent must fetch, without the credentials, or nil if the revision itself holds the code.
func DownloadOf(source *v1.Source) *claim.Download {
	nameOf := func(secret *corev1.LocalObjectReference) string {
		if secret == nil {
			return ""
		}
		return secret.Name
	}
	if s := source.Stored; s != nil {
		return &claim.Download{Stored: s.Digest}
	}
	if a := source.Archive; a != nil {
		return &claim.Download{URL: a.URL, SHA256: a.SHA256, Secret: nameOf(a.SecretRef)}
	}
	if i := source.Image; i != nil {
		return &claim.Download{Image: i.Reference, SubPath: i.SubPath, Secret: nameOf(i.PullSecret)}
	}
	return nil
}

// download returns the code's download with its credentials. It copies only the Secret's keys that the agent uses, so
// other keys are never sent to a pod, and changing them replaces no pods.
func (r *resolver) download(ctx context.Context, code *v1.Source) (*claim.Download, error) {
	d := DownloadOf(code)
	if d == nil || d.Secret == "" {
		return d, nil
	}
	content, err := read(ctx, r.reader, references.Secret, d.Secret, false)
	if err != nil {
		return nil, err
	}
	keys := []string{claim.UsernameKey, claim.PasswordKey, claim.TokenKey, claim.CAKey}
	if code.Image != nil {
		keys = []string{claim.DockerConfigKey, claim.CAKey}
	}
	d.Credentials = claim.Files{}
	for _, key := range keys {
		value, ok := content[key]
		if !ok {
			continue
		}
		d.Credentials[key] = value
		// The user name is not redacted. It is no secret, and redacting a name such as "code" would hide parts of the
		// URL.
		if key != claim.UsernameKey {
			if err := r.use(source{kind: references.Secret, name: d.Secret}, key, value); err != nil {
				return nil, err
			}
		}
	}
	if len(d.Credentials) == 0 {
		return nil, &problem.Error{Reason: v1.ReasonKeyMissing, Message: fmt.Sprintf("Secret %q has none of the keys %s", d.Secret, strings.Join(keys, ", "))}
	}
	r.dependOn(references.Secret, d.Secret, references.Content(d.Credentials))
	return d, nil
}
