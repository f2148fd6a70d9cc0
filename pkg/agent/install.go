package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/loader"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

var seedFile = filepath.Join(claim.IdentityDir, "seed")

// install leaves the loader, and then the code if the pod loads itself, or else a key with which to be given it.
func install(terminating context.Context, handler string) error {
	dirs := ownDirectories()
	if err := errors.Join(dirs.create(), installLoader(dirs)); err != nil {
		return err
	}
	request, volume := ownRequest(handler), claim.SourceDir
	if request.Download != nil {
		volume = claim.CredentialsDir
	} else if _, err := os.Stat(volume); errors.Is(err, fs.ErrNotExist) {
		return installKey()
	}
	if err := installCode(terminating, volume, dirs, request); err != nil {
		return &failureError{describeWriting(err, request)}
	}
	return nil
}

func installLoader(dirs directories) error {
	switch {
	case dirs.fission != nil:
		// The image has its own. After the node has restarted, no record of its sockets means anything.
		return os.RemoveAll(loadedFile)
	case isExecRuntime():
		return loader.InstallExec(claim.LoaderDir)
	default:
		// The function's container mounts this volume read-only, so the kubelet could not make a mount point in it.
		return errors.Join(loader.Install(claim.LoaderDir), os.MkdirAll(claim.StartupCacheDir, 0o700))
	}
}

// installKey has the kubelet copy the public half into the pod's status, which is how the controller
// knows that it talks to this very pod.
func installKey() error {
	seed := identity.NewSeed()
	own, err := identity.New(seed)
	if err != nil {
		return err
	}
	if err := os.WriteFile(seedFile, seed, 0o600); err != nil {
		return err
	}
	return os.WriteFile(terminationLog, []byte(own.Public), 0o600)
}

// installCode lays the code out exactly as in a pool's pod. The volume holds it, or the credentials for its download.
func installCode(ctx context.Context, volume string, dirs directories, request *claim.Request) (err error) {
	if download := request.Download; download == nil {
		request.Code, err = readVolume(volume)
	} else if download.Secret != "" {
		download.Credentials, err = readVolume(volume)
	}
	if err != nil {
		return err
	}
	// An init container that runs again finds its own files.
	dirs.stage.clear()
	if err := dirs.clearCode(ctx); err != nil {
		return err
	}
	defer dirs.stage.clear()
	return dirs.write(ctx, request)
}

func readVolume(dir string) (claim.Files, error) {
	// The kubelet keeps the real files here, and links to them beside it.
	volume, files := os.DirFS(filepath.Join(dir, "..data")), claim.Files{}
	return files, fs.WalkDir(volume, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(volume, name)
		}
		return err
	})
}
