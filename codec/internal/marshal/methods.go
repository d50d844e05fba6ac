package marshal

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"

	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// unreadableZero reports whether a type refuses the bytes or the text that it writes for
// its own zero value, as uuid.NullUUID does. Such a zero travels as null.
func unreadableZero(s *shape.Shape, format syntax.Format) (written []byte, unreadable bool) {
	if s.Plain != nil {
		return nil, false
	}
	written, err := s.Marshal(reflect.New(s.Type).Elem(), format)
	if err != nil {
		return nil, false
	}
	err = s.Unmarshal(reflect.New(s.Type).Elem(), format, written)
	return written, err != nil
}

func (e *encoder) byMethod(buf []byte, s *shape.Shape, v reflect.Value) ([]byte, error) {
	if s.Plain != nil {
		return e.readBack(buf, s, v)
	}
	if s.Kind != shape.Marshaler && v.IsZero() {
		if _, unreadable := unreadableZero(s, e.format); unreadable {
			return e.out.Null(buf), nil
		}
	}
	written, err := s.Marshal(v, e.format)
	if err != nil {
		return buf, err
	}
	switch s.Kind {
	case shape.BinaryMarshaler:
		return e.out.Bytes(buf, written), nil
	case shape.TextMarshaler:
		return e.out.Text(buf, string(written))
	}
	buf, err = e.out.Raw(buf, written)
	if err != nil {
		return buf, fmt.Errorf("the marshal method of %v did not write one value: %w", s.Type, err)
	}
	return buf, nil
}

// readBack writes a value whose type has only an unmarshal method, such as one that checks
// its input or fills in defaults. It refuses the value if that method would change it.
// Encodings are compared, since they leave out what does not travel.
func (e *encoder) readBack(buf []byte, s *shape.Shape, v reflect.Value) ([]byte, error) {
	start, plain := len(buf), *e
	plain.sorted = true
	buf, err := plain.value(buf, s.Plain, v)
	if err != nil || e.trusting {
		return buf, err
	}
	read := reflect.New(s.Type).Elem()
	err = decodeWhole(bytes.Clone(buf[start:]), e.format, s, read, false)
	if err != nil {
		return buf, fmt.Errorf("the unmarshal method of %v refuses this value: %w", s.Type, err)
	}
	plain.trusting = true
	again, err := plain.value(nil, s.Plain, read)
	if err != nil || !bytes.Equal(again, buf[start:]) {
		return buf, fmt.Errorf("the unmarshal method of %v would read this value as another; add the marshal method that goes with it", s.Type)
	}
	return buf, nil
}

func (d *decoder) byMethod(s *shape.Shape, v reflect.Value, t syntax.Token) error {
	if s.Kind == shape.Marshaler {
		raw := d.Raw(t)
		if d.Err() != nil {
			return d.Err()
		}
		return s.Unmarshal(v, d.Format(), raw)
	}
	want := syntax.Token{Kind: syntax.Text}
	if s.Kind == shape.BinaryMarshaler {
		want.Kind = syntax.Bytes
	}
	switch t.Kind {
	case want.Kind:
		return d.content(s, v, d.Content(t, nil))
	case syntax.Text: // other languages have an address or an id as text
		if textual, ok := shape.AddressOf(v).(encoding.TextUnmarshaler); ok {
			return textual.UnmarshalText(d.Content(t, nil))
		}
	case syntax.Null:
		if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
			return nil
		}
		if _, unreadable := unreadableZero(s, d.Format()); unreadable {
			return nil
		}
	}
	return d.Mismatch(want.String(), t)
}

// content also takes no bytes for an unreadable zero that writes none, which is how a
// peer sends it that only calls the marshal method.
func (d *decoder) content(s *shape.Shape, v reflect.Value, data []byte) error {
	err := s.Unmarshal(v, d.Format(), data)
	if err == nil || len(data) > 0 {
		return err
	}
	if written, unreadable := unreadableZero(s, d.Format()); unreadable && len(written) == 0 {
		v.SetZero()
		return nil
	}
	return err
}
