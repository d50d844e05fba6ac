package body

import (
	"encoding"
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

// textual holds the standard types that travel as bytes and are known by their text.
var textual = map[string]func() binary{
	"netip.Addr":     func() binary { return new(netip.Addr) },
	"netip.AddrPort": func() binary { return new(netip.AddrPort) },
	"netip.Prefix":   func() binary { return new(netip.Prefix) },
	"url.URL":        func() binary { return new(url.URL) },
}

type binary interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
	fmt.Stringer
}

func integer(text string, t inspect.Type, at place) (any, error) {
	n, ok := new(big.Int).SetString(text, 10)
	if !ok {
		return nil, at.errorf("want %s, in plain digits, got %.40s", wanted(t), text)
	}
	var err error
	if t.Kind == inspect.Uint {
		_, err = strconv.ParseUint(n.String(), 10, t.Size)
	} else if t.Size > 0 {
		_, err = strconv.ParseInt(text, 10, t.Size)
	}
	if err != nil {
		return nil, at.errorf("%.40s does not fit in %s%d", text, t.Kind, t.Size)
	}
	return n, nil
}

func float(text string, bits int, at place) (any, error) {
	f, err := strconv.ParseFloat(text, bits)
	switch {
	case err != nil:
		return nil, at.errorf("%.40s does not fit in float%d", text, bits)
	case bits == 32 && !math.IsNaN(f):
		return float32(f), nil
	}
	return f, nil
}

func byteString(text string, t inspect.Type, at place) (any, error) {
	if fresh := textual[t.Name]; fresh != nil {
		v := fresh()
		parse := v.UnmarshalBinary // a URL's bytes are its text
		if v, ok := v.(encoding.TextUnmarshaler); ok {
			parse = v.UnmarshalText
		}
		if err := parse([]byte(text)); err != nil {
			return nil, at.errorf("%w", err)
		}
		return v.MarshalBinary()
	}
	data, err := base64.StdEncoding.DecodeString(text)
	switch {
	case err != nil:
		return nil, at.errorf("want a base64 string, got %s", spell(text))
	case t.Size > 0 && len(data) != t.Size:
		return nil, at.errorf("want %d bytes, got %d", t.Size, len(data))
	}
	return data, nil
}
