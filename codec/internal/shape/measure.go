package shape

import (
	"github.com/stagecoach/stagecoach/internal/syntax"
)

// Estimate returns an upper bound on the memory that decoding data will hold, or 0
// if CheckSize refuses it.
func (p *Plan) Estimate(data []byte) int64 {
	size := p.perByte * int64(len(data))
	if size > SmallEstimate {
		size = p.measure(data)
	}
	if size > Limit(len(data)) {
		return 0
	}
	return Allocation(p.Root.size) + size
}

// CheckSize refuses a body that would decode to more than its Limit.
func (p *Plan) CheckSize(data []byte) error {
	limit := Limit(len(data))
	if p.perByte*int64(len(data)) > limit && p.measure(data) > limit {
		return OverLimit(len(data))
	}
	return nil
}

func (p *Plan) measure(data []byte) int64 {
	m := measurer{in: p.Format.Scan(data)}
	m.value(p.Root, m.in.Next())
	return m.total
}

// A measurer adds up what the decoder would allocate for one body. It skips a value
// that does not fit its type, where the decoder would stop.
type measurer struct {
	in    syntax.Scanner
	total int64
}

func (m *measurer) value(s *Shape, t syntax.Token) {
	switch {
	case s.Kind <= Float:
		m.in.Skip(t)
	case t.Kind == syntax.Null && s.Kind != Marshaler:
	case s.Kind == Pointer:
		m.total += Allocation(s.Elem.size)
		m.value(s.Elem, t)
	case s.Kind == Any:
		inner := s.CaseFor(t)
		m.total += Allocation(inner.size)
		m.value(inner, t)
	case t.Kind == syntax.Map && (s.Kind == Struct || s.Kind == Sum):
		m.fields(s, t)
	case t.Kind == syntax.Map && s.Kind == Map:
		m.entries(s, t)
	case t.Kind == syntax.List && s.Kind == Tuple:
		m.tuple(s, t)
	case t.Kind == syntax.List && (s.Kind == Slice || s.Kind == Bytes || s.Kind == Array):
		m.elements(s, t)
	default:
		m.total += s.leafSize(m.in.Raw(t))
	}
}

func (m *measurer) fields(s *Shape, t syntax.Token) {
	embedded, last := s.embeddedSize, -1
	for i := 0; m.in.More(t, i); i++ {
		place, key := s.NextField(&m.in, last+1)
		if place < 0 {
			m.in.Skip(key)
			m.in.Skip(m.in.Next())
			continue
		}
		last = place
		f := &s.Fields[place]
		if f.pointers > 0 {
			m.total, embedded = m.total+embedded, 0
		}
		if s.Kind == Sum {
			m.total += Allocation(f.size)
		}
		m.value(f.Shape, m.in.Next())
	}
}

func (m *measurer) tuple(s *Shape, t syntax.Token) {
	for i := 0; m.in.More(t, i); i++ {
		if i < len(s.Fields) {
			m.value(s.Fields[i].Shape, m.in.Next())
		} else {
			m.in.Skip(m.in.Next())
		}
	}
}

func (m *measurer) entries(s *Shape, t syntax.Token) {
	n := 0
	for ; m.in.More(t, n); n++ {
		m.value(s.Key, m.in.Next())
		m.value(s.Elem, m.in.Next())
	}
	m.total += MapSize(max(int64(n), int64(t.N)), s.Key.size, s.Elem.size)
}

func (m *measurer) elements(s *Shape, t syntax.Token) {
	n := 0
	for ; m.in.More(t, n); n++ {
		m.value(s.Elem, m.in.Next())
	}
	switch {
	case s.Kind == Array:
	case t.Indirect:
		m.total += GrownSlice(int64(n), s.Elem.size)
	default:
		m.total += Allocation(int64(t.N) * s.Elem.size)
	}
}

const (
	zoneSize = 200 // of the time.Location for an offset
	// What an unmarshal method allocates is unknown. These are a guess.
	unmarshalBase, unmarshalPerByte = 32, 2
	// leafPerByte bounds leafSize for each byte of any value.
	leafPerByte = unmarshalBase + unmarshalPerByte
)

// leafSize returns the memory behind a value that has no parts, given how it is written.
func (s *Shape) leafSize(written []byte) int64 {
	size := int64(len(written))
	switch s.Kind {
	case String, Bytes, Quoted:
		return Allocation(max(size-1, 0)) // a head or a quote comes before the content
	case Number:
		return Allocation(size)
	case Time:
		if hasOffset(written) {
			return zoneSize
		}
	case BigInt, Marshaler, BinaryMarshaler, TextMarshaler:
		return unmarshalBase + unmarshalPerByte*size
	}
	return 0
}

// hasOffset reports whether a time, as it is written, may be in a zone other than UTC.
func hasOffset(written []byte) bool {
	n := len(written)
	return n > len("2006-01-02T15:04:05") && written[n-1] != 'Z' && string(written[n-2:]) != `Z"`
}

// worstPerByte bounds what a measurer adds for one byte of a value of this shape, or of
// an element, an entry or a field in it. It relies on every token having a byte at least.
func (s *Shape) worstPerByte() int64 {
	worst := s.worstOwn()
	switch s.Kind {
	case Slice, Bytes:
		// The bound on a slice for each of its elements is highest for a short one.
		worst = max(worst, s.Elem.size*5/2+8+s.Elem.worstOwn())
	case Map:
		halfEntry := MapSize(1, s.Key.size, s.Elem.size)/2 + 1
		worst = max(worst, halfEntry+max(s.Key.worstOwn(), s.Elem.worstOwn()))
	case Struct, Sum:
		for _, f := range s.Fields {
			worst = max(worst, f.worstOwn(), s.embeddedSize)
			if s.Kind == Sum {
				worst = max(worst, Allocation(f.size))
			}
		}
	}
	return worst
}

// worstOwn bounds what the first token of a value costs, for each of its bytes.
func (s *Shape) worstOwn() (worst int64) {
	switch s.Kind {
	case Pointer:
		return Allocation(s.Elem.size) + s.Elem.worstOwn()
	case Any:
		for _, f := range s.Fields {
			worst = max(worst, Allocation(f.size)+f.worstOwn())
		}
	case Map:
		return MapSize(0, 0, 0)
	case String, Bytes, Quoted, Number, Time:
		return zoneSize / int64(len("2006-01-02T15:04:05Z"))
	case BigInt, Marshaler, BinaryMarshaler, TextMarshaler:
		return leafPerByte
	}
	return worst
}
