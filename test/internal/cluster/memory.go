package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Memory is a container's use of memory, as its kubelet measures it.
type Memory struct {
	Time            time.Time
	WorkingSetBytes int64

	// RSSBytes is the anonymous memory.
	RSSBytes int64
}

// MemoryOf waits for a sample that was taken after the given time.
func (c *Cluster) MemoryOf(ctx context.Context, pod *corev1.Pod, container string, after time.Time) (memory Memory, _ error) {
	err := Await(ctx, "a sample of the memory of "+pod.Name, func() error {
		var summary struct {
			Pods []struct {
				PodRef     struct{ UID string }
				Containers []struct {
					Name   string
					Memory Memory
				}
			}
		}
		raw, err := c.Kube.CoreV1().RESTClient().Get().Resource("nodes").Name(pod.Spec.NodeName).
			Suffix("proxy/stats/summary").Param("only_cpu_and_memory", "true").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(raw, &summary)
		}
		if err != nil {
			return err
		}
		for _, sampled := range summary.Pods {
			for _, own := range sampled.Containers {
				if memory = own.Memory; sampled.PodRef.UID == string(pod.UID) && own.Name == container && memory.Time.After(after) && memory.WorkingSetBytes > 0 {
					return nil
				}
			}
		}
		return fmt.Errorf("none taken after %v", after)
	})
	return memory, err
}
