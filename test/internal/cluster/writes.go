package cluster

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
)

// WriteVerbs are all the ways to write.
var WriteVerbs = []string{"POST", "PUT", "PATCH", "APPLY", "DELETE"}

var requestMetric = regexp.MustCompile(`(?m)^apiserver_request_total\{.*,resource="([^"]+)".*subresource="([^"]*)",verb="([A-Z]+)".*\} (\S+)$`)

// Writes returns how many of those verbs the API server has been asked for in the whole cluster, by "resource" or
// "resource/subresource". That includes those that failed or changed nothing, which leave no trace on an object.
func (c *Cluster) Writes(ctx context.Context, verbs ...string) (map[string]int, error) {
	metrics, err := c.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	writes := map[string]int{}
	for _, match := range requestMetric.FindAllStringSubmatch(string(metrics), -1) {
		count, err := strconv.ParseFloat(match[4], 64)
		if err != nil {
			return nil, err
		}
		if slices.Contains(verbs, match[3]) {
			writes[path.Join(match[1], match[2])] += int(count)
		}
	}
	return writes, nil
}
