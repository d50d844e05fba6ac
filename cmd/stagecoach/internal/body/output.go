package body

import (
	"bytes"
	"encoding/json"
)

// output builds compact JSON in one buffer.
type output struct {
	*bytes.Buffer
	encoder *json.Encoder
}

func newOutput() output {
	buffer := new(bytes.Buffer)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	return output{buffer, encoder}
}

func (o output) put(v any) error {
	err := o.encoder.Encode(v)
	if err == nil {
		o.Truncate(o.Len() - 1) // the encoder's newline
	}
	return err
}

// enclose writes count parts between brackets, with commas.
func (o output) enclose(open byte, count int, end byte, part func(n int) error) error {
	o.WriteByte(open)
	for n := range count {
		if n > 0 {
			o.WriteByte(',')
		}
		if err := part(n); err != nil {
			return err
		}
	}
	return o.WriteByte(end)
}

func marshal(v any) (json.RawMessage, error) {
	out := newOutput()
	err := out.put(v)
	return out.Bytes(), err
}
