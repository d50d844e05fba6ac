package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/jsonbody"
)

// method is a method of a server, known only by reflection.
type method struct {
	inspect.Signature
	request, response jsonbody.Converter
	target            dispatch.Target // with the service, the key and the headers

	protocol dispatch.Protocol
	options  []dispatch.Option
}

// choice is the flags that say where a call goes.
type choice struct {
	service, key string
	version      *int
	headers      map[string]string
}

func (c *choice) flags(flags *flag.FlagSet) {
	c.headers = make(map[string]string)
	flags.StringVar(&c.service, "service", "", "`name` of the instance, where several have the protocol")
	flags.StringVar(&c.key, "key", "", "`key` of the actor, in a keyed service")
	flags.Func("version", "`number` of the protocol's version (default the highest)", func(text string) error {
		version, err := strconv.Atoi(text)
		c.version = &version
		return errors.Unwrap(err)
	})
	flags.Func("header", "`name=value` to send with the call; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("write name=value")
		}
		c.headers[name] = value
		return nil
	})
}

func (s *session) describe(ctx context.Context, address string) (dispatch.Target, []inspect.Signature, error) {
	p, err := s.connect(address)
	if err != nil {
		return nil, nil, err
	}
	methods, err := ask(ctx, s, inspect.Describe, p, struct{}{})
	if err != nil {
		return nil, nil, notRun("asking for the server's methods", err)
	}
	return p, methods, nil
}

func (s *session) resolve(ctx context.Context, address, name string, c choice) (*method, error) {
	p, methods, err := s.describe(ctx, address)
	if err != nil {
		return nil, err
	}
	signature, err := c.pick(methods, name)
	if err != nil {
		return nil, err
	}
	m := &method{Signature: signature}
	schemas := func(name string) ([]byte, error) { return ask(ctx, s, inspect.Schema, p, name) }
	m.request, err = jsonbody.For(m.Request, schemas)
	if err != nil {
		return nil, err
	}
	m.response, err = jsonbody.For(m.Response, schemas)
	if err != nil {
		return nil, err
	}
	codec := verbatim(strings.Join(slices.Compact([]string{m.Request.Codec, m.Response.Codec}), "/"))
	m.protocol = dispatch.Protocol{Name: m.Protocol, Version: m.Version, Codec: codec}
	if m.Idempotent {
		m.options = append(m.options, dispatch.Idempotent)
	} else if m.AtMostOnce {
		m.options = append(m.options, dispatch.AtMostOnce)
	}
	m.target = dispatch.Intercept(p, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
		call.Service, call.Key, call.Headers = m.Service, c.key, c.headers
		if call.OneWay || call.Method.Shape != dispatch.Unary { // a stream outlives the context that opens it
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, s.timeout)
			defer cancel()
		}
		return next.Do(ctx, call)
	})
	return m, nil
}

func (m *method) unary() dispatch.Method[[]byte, []byte] {
	return dispatch.NewMethod[[]byte, []byte](m.protocol, m.Name, m.options...)
}

// named returns every version and instance of a method, or says what there is.
func named(methods []inspect.Signature, name string) (found []inspect.Signature, _ error) {
	var all, near []string
	for _, m := range methods {
		switch {
		case m.String() == name:
			found = append(found, m)
		case strings.HasPrefix(name, m.Protocol+"."):
			near = append(near, m.String())
		case !m.Builtin:
			all = append(all, m.String())
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	if len(near) > 0 {
		all = near
	}
	slices.Sort(all)
	return nil, usagef("no method %q; the server has %.1000s", name, strings.Join(slices.Compact(all), ", "))
}

func (c choice) pick(methods []inspect.Signature, name string) (m inspect.Signature, err error) {
	methods, err = named(methods, name)
	if err != nil {
		return m, err
	}
	var offers []string
	for _, m := range methods {
		offer := fmt.Sprint("-version ", m.Version)
		if m.Service != "" {
			offer = fmt.Sprintf("-service %q %s", m.Service, offer)
		}
		offers = append(offers, offer)
	}
	methods = slices.DeleteFunc(methods, func(m inspect.Signature) bool {
		return c.service != "" && m.Service != c.service || c.version != nil && m.Version != *c.version
	})
	// As at the server, an instance without a name is the default one.
	slices.SortFunc(methods, func(a, b inspect.Signature) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(b.Version, a.Version))
	})
	switch {
	case len(methods) == 0 || methods[0].Service != "" && methods[0].Service != methods[len(methods)-1].Service:
		return m, usagef("choose %s with one of: %.1000s", name, strings.Join(offers, ", "))
	case methods[0].Keyed && c.key == "":
		return m, usagef("%s has an actor for each key; choose one with -key", name)
	}
	return methods[0], nil
}

// verbatim is a codec, under the server's name for it, whose bodies are encoded already.
type verbatim string

func (v verbatim) Name() string           { return string(v) }
func (verbatim) Check(reflect.Type) error { return nil }

func (verbatim) Append(buf []byte, v any) ([]byte, error) { return append(buf, v.([]byte)...), nil }

func (verbatim) Decode(data []byte, into any) error {
	*into.(*[]byte) = data
	return nil
}
