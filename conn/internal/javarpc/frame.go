package javarpc

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Protobuf is the name of the codec of plain protobuf messages.
const Protobuf = "protobuf"

// Begin leaves room for a frame's length, and returns where its content starts.
func Begin(buf []byte) (out []byte, start int) { return append(buf, 0, 0, 0, 0), len(buf) + 4 }

// End fills in the length of a frame that body completes.
func End(buf []byte, start int, body []byte) []byte {
	binary.BigEndian.PutUint32(buf[start-4:], uint32(len(buf)-start+len(body)))
	return buf
}

// Oversized is the stated length of a handshake's frame that is over codec.MaxHeader.
type Oversized uint32

func (n Oversized) Error() string {
	return fmt.Sprintf("a frame of the handshake has %d bytes, over the limit of %d", uint32(n), codec.MaxHeader)
}

// ReadFrame reads one frame of a handshake.
func ReadFrame(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > codec.MaxHeader {
		return nil, Oversized(size)
	}
	frame, err := io.ReadAll(io.LimitReader(r, int64(size))) // memory only for what arrives
	if err == nil && len(frame) < int(size) {
		err = io.ErrUnexpectedEOF
	}
	return frame, err
}

// CallID returns the id that a client's request has on the wire. A reply does not
// say how its body is laid out, so the lowest bit does.
func CallID(f *codec.Frame) int32 {
	if f.Route.Codec == Protobuf {
		return int32(f.ID << 1)
	}
	return int32(f.ID<<1 | 1)
}

// SplitID undoes CallID.
func SplitID(id int32) (frameID uint64, isProtobuf bool) { return uint64(id >> 1), id&1 == 0 }

// Routes keeps a connection's routes by the bytes that name them, so that a call
// allocates none. It is bounded, since a peer can make up names.
type Routes map[string]*codec.Route

// Keep remembers r under name, and returns it.
func (rs Routes) Keep(name []byte, r *codec.Route) *codec.Route {
	if len(rs) >= 128 {
		clear(rs)
	}
	if len(name) <= 512 {
		rs[string(name)] = r
	}
	return r
}

// Refuse returns the error of a request or a connection that a format cannot carry.
func Refuse(format string, args ...any) *dispatch.Error {
	return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, format, args...)
}

// CheckCall refuses what neither format has.
func CheckCall(format string, f *codec.Frame) *dispatch.Error {
	size := len(f.Route.Protocol) + len(f.Route.Method)
	for name, value := range f.Headers {
		size += len(name) + len(value) + 16
	}
	switch {
	case f.Kind == codec.Send:
		return Refuse("%s has no one-way sends; use Call", format)
	case f.Kind == codec.Open:
		return Refuse("%s has no streams", format)
	case f.Key != "":
		return Refuse("%s has no keys; put the key in the request", format)
	case f.Route.Service != "" && f.Route.Service != f.Route.Protocol:
		return Refuse("%s has no service names; serve each instance on a port of its own", format)
	case size > maxNames:
		return dispatch.Errorf(dispatch.TooLarge, dispatch.NotRun, "a request has %d bytes of names and headers, over the limit of %d", size, maxNames)
	}
	return nil
}

const maxNames = 16 << 10
