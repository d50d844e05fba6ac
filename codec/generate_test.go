package codec_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"time"
)

// Sparse and Stamped are for embedding.
type (
	Sparse struct {
		Note string `json:",omitempty"`
	}
	Stamped struct{ At time.Time }
)

// A generator makes random types, and random values of them.
type generator struct {
	*rand.Rand
	// plain keeps to what the CBOR library and encoding/json carry too, and to values that
	// no codec may refuse.
	plain bool
}

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

var (
	keyTypes   = typesOf("", 0, int8(0), uint16(0), uint64(0), netip.Addr{})
	plainTypes = append(typesOf(false, int32(0), int64(0), uint8(0), float32(0), 0.0, []byte{}, [3]byte{},
		time.Time{}, time.Second, &big.Int{}, shout(""), map[string]any{}), keyTypes...)
	otherTypes = append(typesOf(optionalID{}, big.Int{}, json.Number(""), grade(0), colour(""), defaults{}, writeOnly{}, new(*int)),
		reflect.TypeFor[event](), reflect.TypeFor[any]())
)

func (g generator) someType(depth int) reflect.Type {
	if depth == 0 || g.IntN(5) == 0 {
		if !g.plain && g.IntN(6) == 0 {
			return oneOf(g, otherTypes...)
		}
		return oneOf(g, plainTypes...)
	}
	inner := g.someType(depth - 1)
	switch g.IntN(6) {
	case 0:
		if g.plain && inner.Kind() == reflect.Pointer {
			return inner
		}
		return reflect.PointerTo(inner)
	case 1:
		return reflect.SliceOf(inner)
	case 2:
		return reflect.ArrayOf(g.IntN(3), inner)
	case 3:
		return reflect.MapOf(oneOf(g, keyTypes...), inner)
	}
	return g.someStruct(depth)
}

func (g generator) someStruct(depth int) reflect.Type {
	var fields []reflect.StructField
	for i := range g.IntN(5) {
		tag := oneOf(g, "", "", `json:"n#"`, `json:"é #,omitempty"`, `json:",omitzero"`, `json:",string"`, `cbor:"-1#,keyasint"`, `json:"a'#"`)
		fields = append(fields, reflect.StructField{
			Name: fmt.Sprint("F", i), Type: g.someType(depth - 1), Tag: reflect.StructTag(strings.ReplaceAll(tag, "#", fmt.Sprint(i))),
		})
	}
	switch g.IntN(8) {
	case 0:
		fields = append(fields, reflect.StructField{Name: "_", PkgPath: "main", Type: reflect.TypeFor[struct{}](), Tag: `cbor:",toarray"`})
	case 1:
		fields = append(fields, reflect.StructField{Name: "Stamped", Anonymous: true, Type: oneOf(g, typesOf(Stamped{}, &Stamped{})...)})
	case 2:
		if !g.plain {
			fields = append(fields, reflect.StructField{Name: "Sparse", Anonymous: true, Type: reflect.TypeFor[*Sparse]()})
		}
	}
	return reflect.StructOf(fields)
}

// fill sets v, which is zero, and leaves some parts of it so.
func (g generator) fill(v reflect.Value) {
	if g.IntN(6) == 0 {
		return
	}
	if known := g.knownValue(v.Type()); known != nil {
		v.Set(reflect.ValueOf(known))
		return
	}
	switch {
	case v.CanInt():
		v.SetInt(int64(g.Uint64()) >> g.IntN(64))
	case v.CanUint():
		v.SetUint(g.Uint64() >> g.IntN(64))
	case v.CanFloat():
		v.SetFloat(g.float())
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(g.text())
	default:
		g.fillParts(v)
	}
}

func (g generator) fillParts(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		target := g.value(v.Type().Elem())
		if !g.plain || !target.IsZero() {
			v.Set(target.Addr())
		}
	case reflect.Slice:
		n := oneOf(g, 0, 1, 1, 2, 2, 3, 3, 25)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			g.fill(v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range oneOf(g, 0, 1, 1, 2, 2, 3, 9) {
			v.SetMapIndex(g.value(v.Type().Key()), g.value(v.Type().Elem()))
		}
	case reflect.Struct:
		for f, field := range v.Fields() {
			if !f.IsExported() {
				continue
			}
			g.fill(field)
			// As the manual says, omitempty makes an empty collection nil.
			if strings.Contains(string(f.Tag), "omitempty") && (field.Kind() == reflect.Slice || field.Kind() == reflect.Map) && field.Len() == 0 {
				field.SetZero()
			}
		}
	}
}

func (g generator) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	g.fill(v)
	return v
}

// knownValue returns a value of a type that is not filled part by part, or else nil.
func (g generator) knownValue(t reflect.Type) any {
	switch t {
	case reflect.TypeFor[time.Time]():
		when := time.Unix(g.Int64N(1<<37)-1<<35, oneOf(g, 0, 5e8, g.Int64N(1e9))).UTC()
		if !g.plain && g.IntN(20) == 0 {
			return oneOf(g, when.AddDate(9000, 0, 0), when.In(time.FixedZone("", 61)))
		}
		return when
	case reflect.TypeFor[big.Int]():
		return *new(big.Int).Lsh(big.NewInt(oneOf[int64](g, -1, 1)*(1+g.Int64N(1<<40))), g.UintN(70))
	case reflect.TypeFor[netip.Addr]():
		return netip.AddrFrom4([4]byte{192, 0, 2, byte(g.Uint32())})
	case reflect.TypeFor[optionalID]():
		return optionalID{[2]byte{1, byte(g.Uint32())}, true}
	case reflect.TypeFor[json.Number]():
		return oneOf[json.Number](g, "1", "-0.5e900", "x")
	case reflect.TypeFor[event]():
		return oneOf[event](g, opened{g.text()}, &closed{}, batch{nil, renamed("a")}, &opened{})
	case reflect.TypeFor[any]():
		if !g.plain && g.IntN(20) == 0 {
			return oneOf[any](g, 1, float32(1), []byte{1}, time.Time{}, opened{})
		}
		return oneOf[any](g, g.text(), g.float(), false, []any{nil, 1.0}, map[string]any{"k": "v"})
	}
	return nil
}

func (g generator) float() float64 {
	return oneOf(g, g.NormFloat64(), float64(g.Int32()), math.Ldexp(g.Float64(), g.IntN(200)-100), 1e-6, 1e21)
}

func (g generator) text() string {
	if !g.plain && g.IntN(50) == 0 {
		return "\xff"
	}
	return oneOf(g, "a", "a b", "Zoë <😀>", "null", "tab\t\"q\"\\\u2028\x00", strings.Repeat("long ", 60), fmt.Sprint(g.Uint32()))
}
