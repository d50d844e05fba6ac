package main

import (
	"context"
	"flag"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

func defineHealth(s *session, flags *flag.FlagSet) work {
	s.clientFlags(flags)
	return func(ctx context.Context, operands []string) error {
		target, err := s.connect(operands[0])
		if err != nil {
			return err
		}
		if _, err := ask(ctx, s, inspect.Check, target, operandOr(operands, 1, "")); err != nil {
			return err
		}
		if s.json {
			return s.printJSON("serving")
		}
		return s.printLines([]string{"serving"})
	}
}
