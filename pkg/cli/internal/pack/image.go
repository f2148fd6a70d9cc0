package pack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image is code as one layer, with the files at its root.
type Image struct {
	content   oci.Image
	reference name.Digest
	// tag protects the image from a registry's cleanup of untagged images, since a revision may still need it.
	tag name.Tag
}

// Repository returns the repository for a function's code. The registry's host must be spelled out, so that a typo cannot
// send code to Docker Hub.
func Repository(registry, function string) (name.Repository, error) {
	repository, err := name.NewRepository(strings.TrimSuffix(registry, "/")+"/"+function, name.StrictValidation)
	if err != nil {
		return repository, fmt.Errorf("%q is no registry; give a host and a path in lower case, as in ghcr.io/team", registry)
	}
	return repository, nil
}

func newImage(archive, registry, function string) (*Image, error) {
	repository, err := Repository(registry, function)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromFile(archive, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	content, err := mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), layer)
	if err != nil {
		return nil, err
	}
	digest, err := content.Digest()
	if err != nil {
		return nil, err
	}
	return &Image{content: content, reference: repository.Digest(digest.String()), tag: repository.Tag("code-" + digest.Hex[:12])}, nil
}

// Push uses the credentials of "docker login", and uploads nothing that the registry has.
func (i *Image) Push(ctx context.Context) error {
	err := remote.Write(i.tag, i.content, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err == nil {
		return nil
	}
	advice := "check --registry"
	if refusal, ok := errors.AsType[*transport.Error](err); ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		advice = fmt.Sprintf(`sign in with "docker login %s"`, i.tag.RegistryStr())
	}
	return fmt.Errorf("the code cannot be pushed to %s: %w; %s", i.tag.Repository, err, advice)
}
