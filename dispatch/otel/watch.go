package otel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Watch reports what no interceptor sees: a service's queues, its busy handlers
// and the calls that it refused. name labels the service. It reports until the
// service ends or the registration is undone.
func (t *Telemetry) Watch(name string, service *dispatch.Service) (metric.Registration, error) {
	queued, queuedErr := t.meter.Int64ObservableUpDownCounter("stagecoach.service.queued",
		metric.WithUnit("{call}"), metric.WithDescription("Calls and sends that wait for a handler."))
	busy, busyErr := t.meter.Int64ObservableUpDownCounter("stagecoach.service.busy",
		metric.WithUnit("{handler}"), metric.WithDescription("Handlers with work in hand."))
	refused, refusedErr := t.meter.Int64ObservableCounter("stagecoach.service.refused",
		metric.WithUnit("{call}"), metric.WithDescription("Calls that ended without running."))
	if err := errors.Join(queuedErr, busyErr, refusedErr); err != nil {
		return nil, fmt.Errorf("otel: %w", err)
	}
	label := attribute.String("stagecoach.service", name)
	return t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second) // a service that is stopping may never answer
		defer cancel()
		stats, err := service.Stats(ctx)
		if err != nil {
			return nil //nolint:nilerr // It has ended, which must not fail the other metrics.
		}
		o.ObserveInt64(busy, int64(stats.Busy), metric.WithAttributes(label))
		for lane, l := range stats.Lanes {
			o.ObserveInt64(queued, int64(l.Queued), metric.WithAttributes(label, attribute.Stringer("stagecoach.lane", dispatch.Lane(lane))))
		}
		for _, m := range stats.Methods {
			o.ObserveInt64(refused, int64(m.Refused), metric.WithAttributes(label, methodOf(m.Method)))
		}
		return nil
	}, queued, busy, refused)
}
