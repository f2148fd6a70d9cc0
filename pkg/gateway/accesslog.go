package gateway

import (
	"net/http"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// newAccessLog is apart from the process's logger, which drops all but a sample of a busy second's lines.
func newAccessLog(to zapcore.WriteSyncer) *zap.Logger {
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		TimeKey:        "timestamp",
		EncodeTime:     zapcore.RFC3339NanoTimeEncoder,
		EncodeDuration: zapcore.SecondsDurationEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(to), zapcore.InfoLevel))
}

// logAccess leaves out the query and the client's headers, where credentials travel.
func (g *gateway) logAccess(c *call, r *http.Request) {
	fields := []zap.Field{
		zap.String("requestId", c.id),
		zap.String("client", r.RemoteAddr),
		zap.String("method", r.Method),
		zap.String("host", hostOf(r)),
		zap.String("path", routes.PathOf(r)),
		zap.Int("status", c.outcome.status),
		zap.Duration("duration", time.Since(c.start)),
	}
	if c.service != nil {
		fields = append(fields, zap.String("namespace", c.service.key.Namespace), zap.String("service", c.service.key.Name))
	}
	if c.outcome.failure != "" {
		fields = append(fields, zap.String("error", c.outcome.failure))
	}
	if c.coldWait > 0 {
		fields = append(fields, zap.Duration("coldStartWait", c.coldWait))
	}
	if c.span != nil {
		fields = append(fields, zap.Stringer("traceId", c.span.SpanContext().TraceID()))
	}
	g.accessLog.Info("", fields...)
}
