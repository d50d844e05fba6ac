package features

//go:generate protoc --go_out=. --go_opt=paths=source_relative order.proto

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
)

type (
	order struct {
		ID       int64
		Placed   time.Time
		Customer *customer
		Labels   map[string]string
		Lines    []line
	}
	customer struct{ Name, Email string }
	line     struct {
		SKU    string
		Count  int32
		Price  money
		Weight float64
		Tags   []string
	}
	money struct {
		Currency string
		Cents    int64
	}
)

// newOrder returns an order that takes about size bytes in CBOR.
func newOrder(size int) order {
	o := order{
		ID: 90210417, Placed: time.Date(2026, 3, 14, 9, 26, 53, 589793238, time.UTC),
		Customer: &customer{"Zoë Example", "zoe@example.com"},
		Labels:   map[string]string{"channel": "web", "gift": "no"},
	}
	for i := range max(size/97-1, 1) {
		o.Lines = append(o.Lines, line{
			SKU: fmt.Sprintf("TEA-%07d", i), Count: int32(1 + i%9), Price: money{"EUR", int64(995 + i%5000)},
			Weight: 0.1 * float64(1+i%37), Tags: []string{"organic", "loose leaf"},
		})
	}
	return o
}

func sameOrder(a, b order) bool {
	return a.ID == b.ID && a.Placed.Equal(b.Placed) && a.Customer != nil && b.Customer != nil &&
		*a.Customer == *b.Customer && maps.Equal(a.Labels, b.Labels) && sameLines(a.Lines, b.Lines)
}

func sameLines(a, b []line) bool { return slices.EqualFunc(a, b, sameLine) }

func sameLine(a, b line) bool {
	return a.SKU == b.SKU && a.Count == b.Count && a.Price == b.Price && a.Weight == b.Weight && slices.Equal(a.Tags, b.Tags)
}

func (o order) whole() order { return o }

// A part is a sum type of an order's customer and its lines.
type part interface{ isPart() }

func (customer) isPart() {}
func (line) isPart()     {}

func (o order) parts() []part {
	parts := []part{*o.Customer}
	for _, l := range o.Lines {
		parts = append(parts, l)
	}
	return parts
}

func sameParts(a, b []part) bool {
	return slices.EqualFunc(a, b, func(a, b part) bool {
		if a, ok := a.(line); ok {
			b, ok := b.(line)
			return ok && sameLine(a, b)
		}
		return a == b
	})
}

// untyped returns the order in JSON's kinds of value.
func (o order) untyped() (v any) {
	text, _ := json.Marshal(o) // an order always has a JSON form
	_ = json.Unmarshal(text, &v)
	return v
}

// sameUntyped compares by hand, since reflect.DeepEqual would cost more than the codec.
func sameUntyped(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameUntyped)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameUntyped)
	}
	return a == b
}

// MarshalJSON lets encoding/json write protobuf's own mapping.
func (p *OrderProto) MarshalJSON() ([]byte, error) { return protojson.Marshal(p) }

// UnmarshalJSON is the reverse of MarshalJSON.
func (p *OrderProto) UnmarshalJSON(text []byte) error { return protojson.Unmarshal(text, p) }

func (o order) proto() *OrderProto {
	p := &OrderProto{
		Id: o.ID, PlacedUnixNanos: o.Placed.UnixNano(), Labels: o.Labels,
		Customer: &OrderProto_Customer{Name: o.Customer.Name, Email: o.Customer.Email},
	}
	for _, l := range o.Lines {
		p.Lines = append(p.Lines, &OrderProto_Line{
			Sku: l.SKU, Count: l.Count, Weight: l.Weight, Tags: l.Tags,
			Price: &OrderProto_Money{Currency: l.Price.Currency, Cents: l.Price.Cents},
		})
	}
	return p
}

func (line) JavaClass() string { return "com.example.Line" }

func (l line) Write(o *writable.Output) {
	o.Text(l.SKU)
	o.Int32(l.Count)
	o.Text(l.Price.Currency)
	o.Int64(l.Price.Cents)
	o.Float64(l.Weight)
	o.Int32(int32(len(l.Tags)))
	for _, tag := range l.Tags {
		o.Text(tag)
	}
}

func (l *line) ReadFields(in *writable.Input) {
	*l = line{in.Text(), in.Int32(), money{in.Text(), in.Int64()}, in.Float64(), make([]string, in.Count(1))}
	for i := range l.Tags {
		l.Tags[i] = in.Text()
	}
}
