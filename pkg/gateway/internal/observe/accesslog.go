package observe

import (
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// NewAccessLog returns a logger for the access log. The process's own logger is unsuitable, because under load it keeps
// only a sample of its lines.
func NewAccessLog(to zapcore.WriteSyncer) *zap.Logger {
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		TimeKey:        "timestamp",
		EncodeTime:     zapcore.RFC3339NanoTimeEncoder,
		EncodeDuration: zapcore.SecondsDurationEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(to), zapcore.InfoLevel))
}

// logAccess leaves out the query and the client's headers, where credentials travel.
func (o *Observer) logAccess(c *call.Call) {
	r := c.Request
	fields := []zap.Field{
		zap.String("requestId", c.ID),
		zap.String("client", r.RemoteAddr),
		zap.String("method", r.Method),
		zap.String("host", c.Host()),
		zap.String("path", routes.PathOf(r)),
		zap.Int("status", c.Outcome.Status),
		zap.Duration("duration", time.Since(c.Start)),
	}
	if c.Service != nil {
		fields = append(fields, zap.String("namespace", c.Service.Key.Namespace), zap.String("service", c.Service.Key.Name))
	}
	if c.CallID != "" {
		fields = append(fields, zap.String("callId", c.CallID))
	}
	if c.Outcome.Failure != "" {
		fields = append(fields, zap.String("error", c.Outcome.Failure))
	}
	if c.ColdWait > 0 {
		fields = append(fields, zap.Duration("coldStartWait", c.ColdWait))
	}
	if c.Span != nil {
		fields = append(fields, zap.Stringer("traceId", c.Span.SpanContext().TraceID()))
	}
	o.AccessLog.Info("", fields...)
}
