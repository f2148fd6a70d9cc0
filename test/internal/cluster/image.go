package cluster

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Each of these builds one of test/images, once, and returns its reference in the registry that KO_DOCKER_REPO names.
var (
	AppImage     = sync.OnceValues(func() (string, error) { return buildImage("app") })
	FissionImage = sync.OnceValues(func() (string, error) { return buildImage("fission") })
	KafkaImage   = sync.OnceValues(func() (string, error) { return buildImage("kafka") })
	NATSImage    = sync.OnceValues(func() (string, error) { return buildImage("nats") })
	ProxyImage   = sync.OnceValues(func() (string, error) { return buildImage("proxy") })
	OriginImage  = sync.OnceValues(func() (string, error) { return buildImage("origin") })
)

func buildImage(name string) (string, error) {
	return Ko("build", "--sbom", "none", "./test/images/"+name)
}

// Ko runs ko at the top of the checkout.
func Ko(args ...string) (string, error) {
	module, err := output(exec.Command("go", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	ko := exec.Command("ko", args...)
	ko.Dir = filepath.Dir(module)
	return output(ko)
}

func output(command *exec.Cmd) (string, error) {
	printed, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%v: %w\n%s", command, err, exit.Stderr)
	}
	return strings.TrimSpace(string(printed)), err
}
