package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/jsonbody"
)

func defineList(s *session, flags *flag.FlagSet) work {
	s.clientFlags(flags)
	all := flags.Bool("all", false, "include the methods that every server has")
	return func(ctx context.Context, operands []string) error {
		_, methods, err := s.describe(ctx, operands[0])
		if err != nil {
			return err
		}
		if len(operands) > 1 {
			methods, err = named(methods, operands[1])
			if err != nil {
				return err
			}
		} else if !*all {
			methods = slices.DeleteFunc(methods, func(m inspect.Signature) bool { return m.Builtin })
		}
		if s.json {
			return s.printJSON(methods)
		}
		var t table
		var types []string
		for _, m := range methods {
			t.add(summary(m), traits(m))
			for _, line := range slices.Concat(jsonbody.Definitions(m.Request), jsonbody.Definitions(m.Response)) {
				line = "  " + clean(line)
				if len(operands) > 1 && !slices.Contains(types, line) {
					types = append(types, line)
				}
			}
		}
		return s.printLines(append(t.lines(), types...))
	}
}

// summary is a method on one line.
func summary(sig inspect.Signature) string {
	in, out := jsonbody.Name(sig.Request), jsonbody.Name(sig.Response)
	switch sig.Shape {
	case dispatch.TwoWay:
		in = "stream " + in
		fallthrough
	case dispatch.Streamed:
		out = "stream " + out
	}
	return fmt.Sprintf("%v(%s) %s", sig, in, out)
}

func traits(m inspect.Signature) string {
	list := []string{fmt.Sprint("v", m.Version)}
	add := func(has bool, trait string) {
		if has {
			list = append(list, trait)
		}
	}
	add(m.Service != "" && m.Service != m.Protocol, "service "+m.Service)
	add(m.Keyed, "keyed")
	add(m.Idempotent, "idempotent")
	add(m.AtMostOnce, "at most once")
	add(m.Lane != dispatch.Normal.String(), m.Lane+" lane")
	add(m.Request.Codec != "raw" && m.Request.Codec != "cbor", m.Request.Codec)
	return strings.Join(list, ", ")
}
