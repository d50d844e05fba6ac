package wire

import (
	"errors"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Native is Stagecoach's own format, and the only one that keeps every promise.
var Native Wire = native{}

type native struct{}

func (native) Check() error              { return nil }
func (native) Confidential() bool        { return false }
func (native) AdmitsAnonymous() bool     { return true }
func (native) Matches(first []byte) bool { return string(first) == codec.Magic }

func (native) Accept(rw *Handshake, _ *bridge.Table, admit func(codec.Hello) codec.Hello) (Session, error) {
	theirs, err := codec.ReadHello(rw)
	if errors.Is(err, codec.ErrForeign) {
		RefuseNative(rw, err.Error())
	}
	if err != nil {
		return nil, err
	}
	ours := admit(theirs)
	if _, err := rw.Write(codec.AppendHello(nil, ours)); err != nil {
		return nil, err
	}
	if ours.Fault != nil {
		return nil, bridge.FromFault(ours.Fault)
	}
	return new(nativeSession), nil
}

// RefuseNative answers a peer with a native hello that says why it is not accepted.
func RefuseNative(w io.Writer, why string) {
	fault := bridge.ToFault(dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%s", why))
	_, _ = w.Write(codec.AppendHello(nil, codec.Hello{Fault: fault})) // the connection ends either way
}

func (native) Connect(rw *Handshake, ours codec.Hello) (Session, codec.Hello, error) {
	greeting := codec.AppendHello(nil, ours)
	if len(greeting) > codec.MaxHeader {
		return nil, codec.Hello{}, dispatch.Errorf(dispatch.TooLarge, dispatch.NotRun, "the token is over %d bytes", codec.MaxHeader)
	}
	if _, err := rw.Write(greeting); err != nil {
		return nil, codec.Hello{}, err
	}
	theirs, err := codec.ReadHello(rw)
	switch {
	case errors.Is(err, codec.ErrForeign):
		err = dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%w", err)
	case err != nil:
		err = fmt.Errorf("no answer to the handshake: %w", err)
	case theirs.Fault != nil:
		err = bridge.FromFault(theirs.Fault)
	}
	return new(nativeSession), theirs, err
}

type nativeSession struct {
	decoder codec.Decoder // only the reader touches it
}

func (*nativeSession) Features() Features { return Pings | GoAways | Chunks | Replays | LongIDs }

func (s *nativeSession) Decode(data []byte, _ int, f *codec.Frame) (int, error) {
	return s.decoder.DecodeHeader(data, f)
}

func (*nativeSession) Append(buf []byte, f *codec.Frame) (out, body []byte) {
	return codec.AppendHeader(buf, f), f.Body
}

func (*nativeSession) Check(f *codec.Frame) *dispatch.Error {
	const room = codec.MaxHeader - 2048 // for the numbers and the lengths
	size := len(f.Key) + len(f.Route.Service) + len(f.Route.Protocol) + len(f.Route.Method) + len(f.Route.Codec)
	if len(f.Headers) > 0 {
		for name, value := range f.Headers {
			size += len(name) + len(value)
		}
	}
	if size > room || len(f.Headers) > codec.MaxHeaders {
		return dispatch.Errorf(dispatch.TooLarge, dispatch.NotRun,
			"a request has %d headers, and %d bytes of names, key and headers; the limits are %d and %d", len(f.Headers), size, codec.MaxHeaders, room)
	}
	return nil
}
