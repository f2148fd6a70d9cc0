package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/claim"
	"stoke.dev/stoke/pkg/internal/loader"
	"stoke.dev/stoke/pkg/internal/unpack"
)

// directories are the volumes that the agent fills and the function reads.
type directories struct {
	code, secrets, configs string

	// codeMode is added to each file of the code. A ConfigMap, or a zip made on Windows, cannot mark one executable.
	codeMode fs.FileMode

	// fission is nil for any other runtime.
	fission *claim.Fission
}

func ownDirectories() directories {
	d := directories{code: stoke.CodeDir, secrets: stoke.SecretsDir, configs: stoke.ConfigsDir, fission: setting[claim.Fission](claim.FissionEnv)}
	if isExecRuntime() {
		d.codeMode = 0o111
	}
	return d
}

func isExecRuntime() bool { return os.Getenv(claim.RuntimeEnv) == loader.ExecCommand }

func (d directories) write(ctx context.Context, request *claim.Request) error {
	return errors.Join(d.writeCode(ctx, request), fill(ctx, d.secrets, request.Secrets), fill(ctx, d.configs, request.Configs))
}

func fill(ctx context.Context, dir string, files claim.Files) error {
	if len(files) == 0 {
		return nil
	}
	return unpack.Into(ctx, dir, func(t *unpack.Tree) error { return t.AddFiles(files) })
}
