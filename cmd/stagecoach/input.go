package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/jsonbody"
)

// maxValue bounds one JSON value: the base64 of the largest default frame, and some.
const maxValue = 96 << 20

// literal names a body that stands on the command line.
const literal = "the body"

// input reads JSON values, and encodes each as a message.
type input struct {
	name    string
	limit   *io.LimitedReader
	values  *json.Decoder
	message jsonbody.Converter
	io.Closer
}

func (s *session) openInput(operand string, message jsonbody.Converter) (*input, error) {
	in := &input{name: literal, message: message, Closer: io.NopCloser(nil)}
	var source io.Reader = strings.NewReader(operand)
	if path, ok := strings.CutPrefix(operand, "@"); ok {
		file, err := os.Open(path)
		if err != nil {
			return nil, usageError{err}
		}
		in.name, in.Closer, source = path, file, file
	} else if operand == "-" {
		in.name, source = "standard input", s.stdin
	}
	in.limit = &io.LimitedReader{R: transform.NewReader(source, unicode.BOMOverride(transform.Nop))}
	in.values = json.NewDecoder(in.limit)
	return in, nil
}

// next returns io.EOF after the last value.
func (in *input) next() ([]byte, error) {
	var value json.RawMessage
	in.limit.N = maxValue
	err := in.values.Decode(&value)
	syntax, malformed := errors.AsType[*json.SyntaxError](err)
	switch {
	case in.limit.N == 0:
		return nil, usagef("%s has a value of over %d MiB; use a stream for more", in.name, maxValue>>20)
	case errors.Is(err, io.EOF):
		return nil, io.EOF
	case malformed && in.name == literal && syntax.Offset <= 2:
		return nil, usagef(`%s is not JSON: %w; a string needs double quotes that the shell leaves, as in '"text"'`, in.name, err)
	case malformed:
		return nil, usagef("%s is not JSON, near byte %d: %w", in.name, syntax.Offset, err)
	case err != nil:
		return nil, usagef("%s: %w", in.name, err)
	case !utf8.Valid(value):
		return nil, usagef("%s is not UTF-8; save it in that encoding", in.name)
	}
	data, err := in.message.Encode(value)
	if err != nil {
		return nil, usagef("%s: %w", in.name, err)
	}
	return data, nil
}

// request reads the one request of a method or a stream, from the optional operand.
func (s *session) request(ctx context.Context, m *method, operand []string) ([]byte, error) {
	var data []byte
	read := make(chan error, 1)
	go func() { // a read of standard input cannot be interrupted
		var err error
		data, err = s.readRequest(m, operand)
		read <- err
	}()
	select {
	case err := <-read:
		return data, err
	case <-ctx.Done():
		return nil, bridge.ContextError(ctx, dispatch.NotRun)
	}
}

func (s *session) readRequest(m *method, operand []string) ([]byte, error) {
	if len(operand) == 0 && !jsonbody.Empty(m.Request) {
		return nil, usagef("%v needs a body of type %s", m, jsonbody.Name(m.Request))
	}
	in, err := s.openInput(operandOr(operand, 0, "{}"), m.request)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	data, err := in.next()
	if errors.Is(err, io.EOF) {
		return nil, usagef("%s is empty; %v needs a body of type %s", in.name, m, jsonbody.Name(m.Request))
	} else if err != nil {
		return nil, err
	}
	end := in.values.InputOffset()
	if _, err := in.values.Token(); !errors.Is(err, io.EOF) {
		return nil, usagef("%s goes on after its value ends at byte %d; %v takes one JSON value", in.name, end, m)
	}
	return data, nil
}
