package features

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A question is the message of a plain actor that echoes.
type question struct {
	body  []byte
	reply actor.Reply[[]byte]
}

func questionOf(body []byte) func(actor.Reply[[]byte]) question {
	return func(reply actor.Reply[[]byte]) question { return question{body, reply} }
}

// asks measures a plain actor behind so many others, which forward each question.
func asks(l load, name string, forwarders int) harness.Entry {
	return row(l, name, noService, inProcess, func(r *harness.Round, size int, _ dispatch.Target) error {
		front, err := spawn(func(_ context.Context, q question) error { q.reply.Send(q.body); return nil })
		for i := 0; i < forwarders && err == nil; i++ {
			next := front
			front, err = spawn(func(ctx context.Context, q question) error {
				return actor.Forward(ctx, next, q.reply, questionOf(q.body))
			})
		}
		if err != nil {
			return err
		}
		ask := echo.Caller(func(ctx context.Context, body []byte) ([]byte, error) { return actor.Ask(ctx, front, questionOf(body)) })
		return r.Calls(ask.Checked(r.Count(l.callers), size))
	})
}

func spawn(receive actor.Receive[question]) (actor.Ref[question], error) {
	return actor.Spawn(harness.System(), actor.Spec{}, func(*actor.Context[question]) (actor.Receive[question], error) { return receive, nil })
}
