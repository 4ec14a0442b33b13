package redlockotel_test

import (
	"context"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testbed"
	"github.com/redlock/redlock/internal/tick/ticktest"
	"github.com/redlock/redlock/redlockotel"
)

// BenchmarkDo records every metric and span in the SDK, and exports none.
func BenchmarkDo(b *testing.B) {
	observer, err := redlockotel.NewObserver(redlockotel.Config{
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
		TracerProvider: sdktrace.NewTracerProvider(),
	})
	testbed.Check(b, err)
	do := func(opts ...redlock.Option) func(*testing.B) {
		return func(b *testing.B) {
			client := ticktest.Open(b, opts...)
			for b.Loop() {
				testbed.Check(b, client.Do(b.Context(), "a", func(context.Context) error { return nil }))
			}
		}
	}
	b.Run("bare", do())
	b.Run("otel", do(redlock.WithObserver(observer)))
}
