// Supervision shows a tree that heals. A sensor that crashes restarts alone; when
// it keeps crashing, its whole station restarts. Every reading goes to the same
// ref, and only those that cause a crash are lost.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
)

// Measure asks the sensor to report a temperature.
type Measure struct {
	Celsius int
	Shown   actor.Reply[struct{}]
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	logger := zerolog.New(zerolog.SyncWriter(zerolog.ConsoleWriter{
		Out: out, NoColor: true, PartsExclude: []string{zerolog.TimestampFieldName},
	}))
	sys := actor.NewSystem(actor.Config{Logger: &logger})
	defer func() { err = errors.Join(err, sys.Shutdown(ctx)) }()

	// Each child may restart once a minute. One more crash fails the station,
	// which the system then restarts.
	station, err := actor.Supervise(sys, actor.Spec{
		Name:     "station",
		Children: actor.Policy{MaxRestarts: 1, Window: time.Minute},
	})
	if err != nil {
		return err
	}
	display, err := actor.Spawn(station, actor.Spec{Name: "display"}, newDisplay)
	if err != nil {
		return err
	}
	sensor, err := actor.Spawn(station, actor.Spec{Name: "sensor"}, newSensor(display))
	if err != nil {
		return err
	}

	for _, celsius := range []int{20, -300, 21, -400, 22} {
		_, err := actor.Ask(ctx, sensor, func(r actor.Reply[struct{}]) Measure { return Measure{celsius, r} })
		if err != nil && !errors.Is(err, actor.ErrCrashed) {
			return err
		}
	}
	return nil
}

func newDisplay(c *actor.Context[Measure]) (actor.Receive[Measure], error) {
	announce(c.Scope)
	count := 0 // state: a restart starts it afresh
	return func(_ context.Context, m Measure) error {
		count++
		c.Log().Info().Int("count", count).Msgf("%d °C", m.Celsius)
		m.Shown.Send(struct{}{})
		return nil
	}, nil
}

func newSensor(display actor.Ref[Measure]) func(*actor.Context[Measure]) (actor.Receive[Measure], error) {
	return func(c *actor.Context[Measure]) (actor.Receive[Measure], error) {
		announce(c.Scope)
		return func(ctx context.Context, m Measure) error {
			if m.Celsius < -273 {
				return errors.New("below absolute zero")
			}
			return display.Send(ctx, m)
		}, nil
	}
}

func announce(s *actor.Scope) {
	s.Log().Info().Msg("up")
	s.Defer(func() { s.Log().Info().Msg("down") })
}
