package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// Image streams the file system of d.Image to unpack as a tar, calling unpack once for each attempt. If a layer does not
// match its digest, the stream fails only at its end.
func Image(ctx context.Context, d *claim.Download, unpack func(io.Reader) error) error {
	err := download(ctx, d, func(t *http.Transport) error {
		err := pull(ctx, d, t, unpack)
		if reply, ok := errors.AsType[*transport.Error](err); ok {
			return statusError(reply.StatusCode)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("pulling %s: %w", Name(d), err)
	}
	return nil
}

func pull(ctx context.Context, d *claim.Download, t *http.Transport, unpack func(io.Reader) error) error {
	reference, err := name.NewDigest(d.Image)
	if err != nil {
		return err
	}
	credentials, err := credentialsFor(reference.Repository, d)
	if err != nil {
		return err
	}
	image, err := remote.Image(reference,
		remote.WithContext(ctx), remote.WithTransport(t), remote.WithAuth(credentials),
		remote.WithPlatform(oci.Platform{OS: "linux", Architecture: runtime.GOARCH}),
		// The library cannot retry a layer that it has begun to read, so download does all the retrying.
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}))
	if err != nil {
		return err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	left := int64(maxBytes)
	for _, layer := range manifest.Layers {
		if layer.Size < 0 || layer.Size > left {
			return errTooLarge
		}
		left -= layer.Size
	}

	files := &stream{ReadCloser: mutate.Extract(image)}
	defer files.Close()
	if err := unpack(files); files.err == nil {
		return err
	}
	return files.err
}

// stream remembers its own read error, which is more informative than the error that its consumer returns.
type stream struct {
	io.ReadCloser
	err error
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	if err != io.EOF {
		s.err = err
	}
	return n, err
}

// credentialsFor picks as the kubelet does: the most specific entry of the pull Secret wins.
func credentialsFor(repository name.Repository, d *claim.Download) (authn.Authenticator, error) {
	encoded, ok := d.Credentials[claim.DockerConfigKey]
	if !ok {
		return authn.Anonymous, nil
	}
	var config struct{ Auths map[string]authn.AuthConfig }
	if json.Unmarshal(encoded, &config) != nil {
		// The parser's error may quote a password.
		return nil, fmt.Errorf("the key %s of Secret %q is not a Docker configuration", claim.DockerConfigKey, d.Secret)
	}
	best, longest := authn.Anonymous, -1
	for _, entry := range slices.Sorted(maps.Keys(config.Auths)) {
		host, prefix := splitEntry(entry)
		matches, _ := path.Match(host, repository.RegistryStr()) // A malformed pattern matches nothing.
		if (matches || host == repository.RegistryStr()) && strings.HasPrefix(repository.RepositoryStr()+"/", prefix) && len(prefix) >= longest {
			best, longest = authn.FromConfig(config.Auths[entry]), len(prefix)
		}
	}
	return best, nil
}

// splitEntry reads the forms host, host/team and https://host/v1/. The prefix is empty or ends in a slash.
func splitEntry(entry string) (host, prefix string) {
	if _, rest, ok := strings.Cut(entry, "://"); ok {
		entry = rest
	}
	host, prefix, _ = strings.Cut(strings.TrimSuffix(entry, "/")+"/", "/")
	if host == "docker.io" {
		host = name.DefaultRegistry
	}
	if prefix == "v1/" || prefix == "v2/" {
		prefix = ""
	}
	return host, prefix
}
