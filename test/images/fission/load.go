package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
)

// order is the body of a version 2 load.
type order struct {
	Filepath, FunctionName, URL *string
	FunctionMetadata            struct{ Name, Namespace, UID string }
	EnvVersion                  int
}

func load(version string, r *http.Request) (*function, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	call, f, root := r.Method+" "+r.Header.Get("Content-Type"), &function{Code: map[string]string{}}, "/userfunc/user"
	if version == "v1" && (call != "POST text/plain" || len(body) > 0) {
		return nil, fmt.Errorf("a malformed load: %s %s", call, body)
	}
	if version == "v2" {
		var o order
		root = "/userfunc/deployarchive"
		if call != "POST application/json" || json.Unmarshal(body, &o) != nil || o.FunctionName == nil ||
			o.Filepath == nil || *o.Filepath != root || o.URL == nil || *o.URL != "" || o.EnvVersion < 2 {
			return nil, fmt.Errorf("a malformed load: %s %s", call, body)
		}
		f.Entrypoint, f.Name, f.Namespace, f.UID = *o.FunctionName, o.FunctionMetadata.Name, o.FunctionMetadata.Namespace, o.FunctionMetadata.UID
	}
	// Python's images write beside the code, and the binary image to the path that $WRITES stands for.
	for _, name := range []string{"/userfunc/state.json", os.Getenv("WRITES")} {
		if name != "" {
			if err := os.WriteFile(name, body, 0o644); err != nil {
				return nil, err
			}
		}
	}
	return f, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(name)
		if f.Code[name] = string(content); f.Code[name] == "broken" {
			return errors.New("syntax error in " + name)
		}
		return err
	})
}
