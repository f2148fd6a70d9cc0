package cluster

import (
	"context"
	"path"
	"regexp"
	"strconv"
)

var writeMetric = regexp.MustCompile(`(?m)^apiserver_request_total\{.*,resource="([^"]+)".*subresource="([^"]*)",verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// Writes returns how many the API server has been asked for in the whole cluster, by "resource" or
// "resource/subresource". That includes those that failed or changed nothing, which leave no trace on an object.
func (c *Cluster) Writes(ctx context.Context) (map[string]int, error) {
	metrics, err := c.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	writes := map[string]int{}
	for _, match := range writeMetric.FindAllStringSubmatch(string(metrics), -1) {
		count, err := strconv.ParseFloat(match[3], 64)
		if err != nil {
			return nil, err
		}
		writes[path.Join(match[1], match[2])] += int(count)
	}
	return writes, nil
}
