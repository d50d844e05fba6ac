package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/dispatch"
)

func defineCall(s *session, flags *flag.FlagSet) work {
	var c choice
	s.clientFlags(flags)
	c.flags(flags)
	oneWay := flags.Bool("send", false, "send one way, and end once the server has admitted it")
	lasting := flags.Duration("duration", 0, "time limit of a stream (default none)")
	return func(ctx context.Context, operands []string) error {
		m, err := s.resolve(ctx, operands[0], operands[1], c)
		if err != nil {
			return err
		}
		if m.Shape != dispatch.Unary && *oneWay {
			return usagef("%v is a %s, so -send does not apply", m, m.Shape)
		}
		if *lasting < 0 || *lasting > 0 && m.Shape == dispatch.Unary {
			return usagef("-duration takes a positive time, and limits only a stream; -timeout limits a call")
		}
		var request []byte
		if m.Shape != dispatch.TwoWay {
			request, err = s.request(ctx, m, operands[2:])
			if err != nil {
				return err
			}
		}
		if *lasting > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *lasting)
			defer cancel()
		}

		switch {
		case m.Shape == dispatch.TwoWay:
			return s.converse(ctx, m, operandOr(operands, 2, "-"))
		case m.Shape == dispatch.Streamed:
			items, err := dispatch.NewStream[[]byte, []byte](m.protocol, m.Name, m.options...).Open(ctx, m.target, request)
			if err != nil {
				return err
			}
			return s.printItems(ctx, m, items)
		case *oneWay: // the first send on a connection waits to be admitted
			return m.unary().Send(ctx, m.target, request)
		}
		response, err := ask(ctx, s, m.unary(), m.target, request)
		if err != nil {
			return err
		}
		return s.printResponse(m, response)
	}
}

func (s *session) printResponse(m *method, data []byte) error {
	value, err := m.response.Decode(data)
	if err != nil {
		return fmt.Errorf("%v ran, but its response is unreadable: %w", m, err)
	}
	return s.printCompactJSON(value)
}

func (s *session) printItems(ctx context.Context, m *method, items *dispatch.Receiver[[]byte]) error {
	for {
		item, err := items.Recv(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.printResponse(m, item)
		}
		if err != nil {
			return err
		}
	}
}

// converse sends each JSON value of the operand as it arrives, and prints each item.
func (s *session) converse(ctx context.Context, m *method, operand string) error {
	in, err := s.openInput(operand, m.request)
	if err != nil {
		return err
	}
	defer in.Close()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	out, items, err := dispatch.NewDuplex[[]byte, []byte](m.protocol, m.Name, m.options...).Open(ctx, m.target)
	if err != nil {
		return err
	}
	go func() { // nothing waits for it, since a read of standard input cannot be interrupted
		for n := 1; ; n++ {
			item, err := in.next()
			if err == nil {
				err = out.Send(ctx, item)
				if dispatch.OutcomeOf(err) != dispatch.NotRun && err != nil {
					return // the stream has ended, and printItems says how
				}
			}
			if errors.Is(err, io.EOF) {
				out.Close(nil)
				return
			} else if err != nil {
				abort(itemError{fmt.Errorf("item %d: %w", n, err)})
				return
			}
		}
	}()
	err = s.printItems(ctx, m, items)
	if bad, ok := errors.AsType[itemError](context.Cause(ctx)); ok && err != nil {
		return bad.error
	}
	return err
}

// itemError is why an item was not sent.
type itemError struct{ error }
