package cluster

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
)

// Updates returns how many the API server has been asked for, in the whole cluster. That includes those that
// failed or changed nothing, which leave no trace on an object.
func (c *Cluster) Updates(ctx context.Context, resource, subresource string) (total int, _ error) {
	metrics, err := c.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	metric := regexp.MustCompile(fmt.Sprintf(`(?m)^apiserver_request_total\{.*,resource=%q.*subresource=%q,verb="PUT".*\} (\S+)$`, resource, subresource))
	for _, match := range metric.FindAllSubmatch(metrics, -1) {
		count, err := strconv.ParseFloat(string(match[1]), 64)
		if err != nil {
			return 0, err
		}
		total += int(count)
	}
	return total, nil
}
