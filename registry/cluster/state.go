package cluster

import (
	"reflect"
	"slices"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// state is one key's S, without its type.
type state interface {
	init(*dispatch.Instance) (dispatch.Routes, error)
	encode(buf []byte) ([]byte, error)
	// decode replaces the value. No bytes stand for the zero value. A field that S lacks
	// is an error, since the next save would erase it.
	decode(encoded []byte) error
	// migrate is decode for the state of an earlier version, and drops such fields.
	migrate(encoded []byte) error
	// checkSize refuses an encoding that decode would refuse for the memory that it takes.
	checkSize(encoded []byte) error
	// blank reports whether the value is zero, but for maps and slices that are empty.
	blank() bool
}

type typedState[S any] struct {
	value    S
	body     codec.Body[S] // strict
	lenient  codec.Body[S]
	userInit func(*dispatch.Instance, *S) (dispatch.Routes, error)
}

func (s *typedState[S]) init(in *dispatch.Instance) (dispatch.Routes, error) {
	return s.userInit(in, &s.value)
}

func (s *typedState[S]) encode(buf []byte) ([]byte, error) { return s.body.Append(buf, s.value) }

func (s *typedState[S]) decode(encoded []byte) error { return s.decodeWith(s.body, encoded) }

func (s *typedState[S]) migrate(encoded []byte) error { return s.decodeWith(s.lenient, encoded) }

func (s *typedState[S]) decodeWith(body codec.Body[S], encoded []byte) (err error) {
	var value S
	if len(encoded) > 0 {
		value, err = body.Decode(slices.Clone(encoded)) // the value may refer to its input
	}
	s.value = value
	return err
}

func (s *typedState[S]) checkSize(encoded []byte) error {
	if s.body.DecodedSize(encoded) > 0 { // 0 stands both for too much and for nothing
		return nil
	}
	_, err := s.body.Decode(slices.Clone(encoded))
	return err
}

func (s *typedState[S]) blank() bool { return isBlank(reflect.ValueOf(&s.value).Elem()) }

func isBlank(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Map, reflect.Slice:
		return v.Len() == 0
	case reflect.Struct:
		for _, field := range v.Fields() {
			if !isBlank(field) {
				return false
			}
		}
		return true
	default:
		return v.IsZero()
	}
}
