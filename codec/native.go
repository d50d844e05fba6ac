package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// AppendHeader appends all of f's native frame except its body, which the
// caller writes next.
func AppendHeader(buf []byte, f *Frame) []byte {
	start := len(buf)
	buf = append(buf, 0, 0, 0, 0, byte(f.Kind), byte(f.Flags))
	buf = binary.AppendUvarint(buf, f.ID)
	if f.Kind != Reply {
		buf = appendAddress(buf, f)
	}
	buf = appendNumber(buf, tagAttempt, uint64(f.Attempt))
	buf = appendNumber(buf, tagCount, uint64(f.Count))
	buf = appendNumber(buf, tagBytes, uint64(f.Bytes))
	buf = appendNumber(buf, tagRest, uint64(f.Rest))
	buf = append(appendFault(buf, f.Fault), tagEnd)
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-4+len(f.Body)))
	return buf
}

func appendAddress(buf []byte, f *Frame) []byte {
	var group int
	if r := f.Route; r != nil {
		buf, group = beginGroup(buf, tagRoute)
		buf = appendCounted(appendCounted(buf, r.Service), r.Protocol)
		buf = binary.AppendUvarint(buf, uint64(r.Version))
		buf = endGroup(appendCounted(appendCounted(buf, r.Method), r.Codec), group)
	}
	buf = appendNumber(buf, tagTimeout, micros(f.Timeout))
	buf = appendNumber(buf, tagLane, uint64(f.Lane))
	buf = appendText(buf, tagKey, f.Key)
	if len(f.Headers) == 0 {
		return buf
	}
	for name, value := range f.Headers {
		buf, group = beginGroup(buf, tagHeader)
		buf = endGroup(appendCounted(appendCounted(buf, name), value), group)
	}
	return buf
}

func appendFault(buf []byte, f *Fault) []byte {
	if f == nil {
		return buf
	}
	buf, group := beginGroup(buf, tagFault)
	buf = binary.AppendUvarint(append(buf, f.Code, f.Outcome), micros(f.RetryAfter))
	return endGroup(appendCounted(appendCounted(appendCounted(buf, f.Message), f.Kind), f.Detail), group)
}

// micros rounds up, so that a short time never reads as none.
func micros(d time.Duration) uint64 {
	if d <= 0 {
		return 0
	}
	return uint64((d-1)/time.Microsecond) + 1
}

func (c *cursor) duration() time.Duration {
	return time.Duration(min(c.number(math.MaxUint64), math.MaxInt64/1000)) * time.Microsecond
}

// Decoder reads the headers of one connection's native frames. It remembers the
// routes it has seen, so that a call allocates none. The zero value works.
type Decoder struct {
	routes    map[string]*Route
	last      *Route
	lastBytes []byte
}

// These bound a Decoder's memory.
const (
	maxRoutes    = 256
	maxRouteSize = 256
)

// DecodeHeader reads the header at the front of data, which starts after a
// frame's length, into the zero frame f. It returns the header's size; the rest
// of the frame is the body. f keeps no reference to data.
func (d *Decoder) DecodeHeader(data []byte, f *Frame) (int, error) {
	c := cursor{rest: data}
	f.Kind, f.Flags = Kind(c.byte()), Flags(c.byte())
	if len(data) > 0 && (f.Kind == 0 || f.Kind > Chunk && f.Kind < Skip) {
		return 0, fmt.Errorf("codec: unknown kind of frame %#x", byte(f.Kind))
	}
	f.ID = c.number(math.MaxUint64)
	for tag := c.byte(); tag != tagEnd; tag = c.byte() {
		switch tag {
		case tagRoute:
			f.Route = d.route(&c)
		case tagTimeout:
			f.Timeout = c.duration()
		case tagAttempt:
			f.Attempt = uint32(c.number(math.MaxUint32))
		case tagLane:
			f.Lane = uint8(c.number(math.MaxUint8))
		case tagCount:
			f.Count = uint32(c.number(math.MaxUint32))
		case tagBytes:
			f.Bytes = uint32(c.number(math.MaxUint32))
		case tagRest:
			f.Rest = int(c.number(math.MaxInt32))
		case tagKey:
			f.Key = c.text()
		case tagHeader:
			c.header(f)
		case tagFault:
			f.Fault = c.fault()
		default:
			c.skip(tag)
		}
	}
	if c.err != nil {
		return 0, c.err
	}
	return len(data) - len(c.rest), nil
}

func (d *Decoder) route(c *cursor) *Route {
	raw := c.counted()
	if d.last != nil && bytes.Equal(raw, d.lastBytes) {
		return d.last
	}
	r := d.routes[string(raw)]
	if r == nil {
		g := cursor{rest: raw}
		r = &Route{g.text(), g.text(), int(g.number(math.MaxUint64)), g.text(), g.text()}
		c.adopt(g)
		if c.err != nil || len(raw) > maxRouteSize {
			return r
		}
		if d.routes == nil || len(d.routes) == maxRoutes {
			d.routes = make(map[string]*Route)
		}
		d.routes[string(raw)] = r
	}
	d.last, d.lastBytes = r, append(d.lastBytes[:0], raw...)
	return r
}

// MaxHeaders is how many headers one request may have.
const MaxHeaders = 128

func (c *cursor) header(f *Frame) {
	g := cursor{rest: c.counted()}
	name, value := g.text(), g.text()
	c.adopt(g)
	if f.Headers == nil {
		f.Headers = make(map[string]string)
	}
	f.Headers[name] = value
	if len(f.Headers) > MaxHeaders {
		c.fail(fmt.Errorf("codec: a request has over %d headers", MaxHeaders))
	}
}

func (c *cursor) fault() *Fault {
	g := cursor{rest: c.counted()}
	f := &Fault{Code: g.byte(), Outcome: g.byte(), RetryAfter: g.duration(), Message: g.text(), Kind: g.text()}
	f.Detail = append(f.Detail, g.counted()...)
	c.adopt(g)
	return f
}
