// Package image reads what deploy needs to know of a user's image.
package image

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// manifestTimeout is short because many registries can be reached only from the cluster.
const manifestTimeout = 5 * time.Second

// FindUser implements deploy.UserFinder, with the credentials of "docker login".
func FindUser(ctx context.Context, image, user string) (*int64, error) {
	if user == "root" {
		return new(int64(0)), nil
	}
	reference, err := name.ParseReference(image)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	impatience := time.AfterFunc(manifestTimeout, cancel)
	content, err := remote.Image(reference, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if impatience.Stop(); err != nil {
		return nil, err
	}
	if user == "" {
		config, err := content.ConfigFile()
		if err != nil {
			return nil, err
		}
		user, _, _ = strings.Cut(config.Config.User, ":")
		if _, err := strconv.Atoi(user); err == nil || user == "" {
			return nil, nil
		}
		// Root's ID is returned only if the caller named the user.
		if id, err := lookUp(mutate.Extract(content), user); err != nil || *id != 0 {
			return id, err
		}
		return nil, nil
	}
	return lookUp(mutate.Extract(content), user)
}

// lookUp returns a user's ID from an image's /etc/passwd. It reads the files from the last layer down, and stops at that
// file.
func lookUp(files io.ReadCloser, user string) (*int64, error) {
	defer files.Close()
	archive := tar.NewReader(files)
	for {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("the image has no /etc/passwd")
		} else if err != nil {
			return nil, err
		}
		if path.Clean("/"+entry.Name) == "/etc/passwd" {
			break
		}
	}
	for lines := bufio.NewScanner(archive); lines.Scan(); {
		if fields := strings.Split(lines.Text(), ":"); len(fields) > 2 && fields[0] == user {
			id, err := strconv.ParseInt(fields[2], 10, 64)
			return &id, err
		}
	}
	return nil, fmt.Errorf("the image's /etc/passwd has no %s", user)
}
