package local

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/dotenv"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/internal/function/version"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// settings are what one load gives the function besides its code.
type settings struct {
	spec v1.FunctionSpec
	// request has the variables and files that a pod with the spec would get.
	request  *claim.Request
	warnings []string
}

// resolve lays the env files and the flags over the base spec, and resolves the result as the controller does for a pod.
func (f *Function) resolve(ctx context.Context, cluster *Cluster) (*settings, error) {
	base, err := f.Base()
	if err != nil {
		return nil, err
	}
	fn, s := &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: f.Name, Namespace: cluster.Namespace}, Spec: *base.DeepCopy()}, &settings{}
	if s.warnings, err = applyEnvFiles(&fn.Spec, f.envFiles()); err != nil {
		return nil, err
	}
	for _, edit := range f.Edits {
		edit(&fn.Spec)
	}
	fn.SetDefaults(ctx)
	s.spec = fn.Spec
	// The code comes from the folder and no volume is mounted, so the cluster must not be asked for what these refer to.
	s.spec.Source, s.spec.Pod.Volumes = v1.Source{}, nil

	resolved, err := version.Resolve(ctx, cluster, nil, fn, &version.Snapshot{Spec: s.spec}, "")
	if err != nil {
		return nil, cluster.explain(err)
	}
	pod := &corev1.Pod{ObjectMeta: fn.ObjectMeta, Status: corev1.PodStatus{PodIP: loopback, HostIP: loopback}}
	s.request = resolved.Request(pod, &v1.Limits{StartTimeout: metav1.Duration{Duration: s.spec.StartTimeout.Or(loadTimeout)}})
	// Each load gets a $PORT of its own. With a fixed one, new code could not listen while the earlier code still serves.
	delete(s.request.Env, "PORT")
	return s, nil
}

// envFiles returns the files to read, from the lowest precedence to the highest.
func (f *Function) envFiles() []string {
	dir := f.Path
	if info, err := os.Stat(dir); err == nil && !info.IsDir() { //nolint:gosec // The path is from the command line, not a request.
		dir = filepath.Dir(dir)
	}
	beside := filepath.Join(dir, ".env")
	// A folder named .env is usually a virtual environment of Python.
	if info, err := os.Stat(beside); os.IsNotExist(err) || err == nil && info.IsDir() { //nolint:gosec // The path is from the command line, not a request.
		return f.EnvFiles
	}
	return append([]string{beside}, f.EnvFiles...)
}

// checkEnvFile refuses a pipe as well as a missing file. A pipe would be empty, or block, at the second load.
func checkEnvFile(location string) error {
	switch info, err := os.Stat(location); { //nolint:gosec // The path is from the command line, not a request.
	case os.IsNotExist(err):
		return fmt.Errorf("%s does not exist; create it, or give another --env-file", location)
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file, so it cannot be read at each load; save the variables in a file", location)
	default:
		return err
	}
}

// applyEnvFiles sets the files' variables in the spec. As with other dotenv tools, a variable that the shell has exported
// keeps the shell's value.
func applyEnvFiles(spec *v1.FunctionSpec, locations []string) (warnings []string, _ error) {
	values := map[string]string{}
	for _, location := range locations {
		if err := checkEnvFile(location); err != nil {
			return nil, err
		}
		variables, err := dotenv.Read(location)
		if err != nil {
			return nil, err
		}
		for _, v := range variables {
			values[v.Name], warnings = v.Value, append(warnings, v.Warning)
		}
	}
	var kept []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if exported, ok := os.LookupEnv(name); ok && exported != values[name] {
			values[name], kept = exported, append(kept, name)
		}
		edit, err := manifest.Env(name + "=" + values[name])
		if err != nil {
			return nil, err
		}
		// A new variable goes first, because a $(NAME) in the spec sees only the variables before it.
		if !slices.ContainsFunc(spec.Env, func(v corev1.EnvVar) bool { return v.Name == name }) {
			spec.Env = slices.Insert(spec.Env, 0, corev1.EnvVar{Name: name})
		}
		edit(spec)
	}
	if len(kept) > 0 {
		warnings = append(warnings, fmt.Sprintf("Your shell's %s overrules the env file's; to use the file's value, unset the shell's", strings.Join(kept, ", ")))
	}
	return warnings, nil
}
