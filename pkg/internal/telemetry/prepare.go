package telemetry

import (
	"cmp"
	"context"
	"os"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"k8s.io/apimachinery/pkg/util/runtime"
	"knative.dev/pkg/injection/sharedmain"
)

// seriesLimit names the variable that sets the SDK's limit on series, which knative.dev/pkg offers no other way to set. By
// default the SDK would merge all of an instrument's series past the first 2,000.
const seriesLimit = "OTEL_GO_X_CARDINALITY_LIMIT"

// Prepare must be called before knative.dev/pkg sets up observability. It raises the limit on series, so that each object
// can have its own, and reduces the series of pkg's own metrics.
func Prepare(ctx context.Context) context.Context {
	runtime.Must(os.Setenv(seriesLimit, cmp.Or(os.Getenv(seriesLimit), "100000")))
	return sharedmain.WithOTelViews(ctx,
		// The API client would have a histogram for each verb of each resource.
		only("http.client.request.duration", semconv.HTTPRequestMethodKey),
		// The webhook would have a histogram for each path, Host and kind that a caller makes up.
		only("kn.webhook.handler.duration", "kn.webhook.type", "kn.webhook.operation.status"),
		sdk.NewView(sdk.Instrument{Name: "http.server.*"}, sdk.Stream{Aggregation: sdk.AggregationDrop{}}),
	)
}

func only(instrument string, attributes ...attribute.Key) sdk.View {
	return sdk.NewView(sdk.Instrument{Name: instrument}, sdk.Stream{AttributeFilter: attribute.NewAllowKeysFilter(attributes...)})
}
