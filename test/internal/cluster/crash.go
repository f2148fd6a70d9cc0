package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// CanCrash returns why Crash and SignalAPIServer cannot work, or nil. They take root, and the cluster of hack/cluster.sh.
func CanCrash() error {
	_, err := ctr(context.Background(), "version")
	return err
}

// Crash sends SIGKILL to a container, and returns once that has ended. Kubernetes has no call for it: even a
// forced deletion starts with SIGTERM.
func Crash(ctx context.Context, pod *corev1.Pod, container string) error {
	i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container })
	if i < 0 {
		return fmt.Errorf("pod %s has no container %q", pod.Name, container)
	}
	id := strings.TrimPrefix(pod.Status.ContainerStatuses[i].ContainerID, "containerd://")
	if _, err := ctr(ctx, "tasks", "kill", "--signal", "SIGKILL", id); err != nil {
		return err
	}
	return Await(ctx, "the end of "+pod.Name, func() error {
		if _, err := ctr(ctx, "tasks", "kill", "--signal", "SIGKILL", id); err == nil {
			return errors.New("it still takes signals")
		}
		return nil
	})
}

// SignalAPIServer takes a name such as STOP. After KILL, the node starts another.
func SignalAPIServer(ctx context.Context, signal string) error {
	node, nodeErr := recordedPID("pid")
	server, serverErr := recordedPID("kube-apiserver.pid")
	if err := errors.Join(nodeErr, serverErr); err != nil {
		return err
	}
	_, err := output(exec.CommandContext(ctx, "nsenter", "--pid=/proc/"+node+"/ns/pid_for_children", "sh", "-c", `kill -s "$0" "$1"`, signal, server))
	return err
}

// ctr reaches into the node's mount namespace by way of its first process.
func ctr(ctx context.Context, args ...string) (string, error) {
	node, err := recordedPID("pid")
	if err != nil {
		return "", err
	}
	socket := filepath.Join("/proc", node, "root/run/containerd/containerd.sock")
	return output(exec.CommandContext(ctx, "ctr", append([]string{"--address", socket, "--namespace", "k8s.io"}, args...)...))
}

func recordedPID(file string) (string, error) {
	pid, err := os.ReadFile(filepath.Join(filepath.Dir(os.Getenv("KUBECONFIG")), file))
	return strings.TrimSpace(string(pid)), err
}
