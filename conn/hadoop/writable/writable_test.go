package writable_test

import (
	"encoding/hex"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
)

type point struct {
	x    int64
	name string
}

func (point) JavaClass() string                { return "example.Point" }
func (p *point) Write(o *writable.Output)      { o.VInt(p.x); o.Text(p.name) }
func (p *point) ReadFields(in *writable.Input) { p.x, p.name = in.VInt(), in.Text() }

type colour string

func (colour) JavaEnum() string { return "example.Colour" }

type shape struct {
	Point *point
	Label *writable.Text
}

func (shape) JavaSuperclass() string { return "example.Shape" }

type everything struct {
	Z       bool
	B       int8
	C       uint16
	S       int16
	I       int32
	J       int64
	F       float32
	D       float64
	String  string
	Null    *string
	Text    writable.Text
	Bytes   []byte
	Shorts  []int16
	Rows    [][]string
	Point   point
	Points  []*point
	Colours []colour
	Shapes  []shape
}

var sample = everything{
	true, -1, 0xffff, -2, math.MinInt32, math.MaxInt64, 1.5, -0.1, "\x00é😀\ufffd😀", nil, "😀", []byte{0, 255}, []int16{-1},
	[][]string{{"a"}, nil}, point{-113, "p"}, []*point{nil, {300, ""}}, []colour{"RED"},
	[]shape{{Point: &point{1, "p"}}, {}, {Label: new(writable.Text("l"))}},
}

func bodyOf[T any](t testing.TB) codec.Body[T] {
	body, err := codec.For[T](writable.Codec)
	require.NoError(t, err)
	return body
}

func encode[T any](t testing.TB, v T) []byte {
	data, err := bodyOf[T](t).Append(nil, v)
	require.NoError(t, err)
	return data
}

func TestEveryTypeArrivesEqual(t *testing.T) {
	got, err := bodyOf[everything](t).Decode(encode(t, sample))
	require.NoError(t, err)
	assert.Equal(t, sample, got)
}

func TestAnArraysElementsShareTheWorkOnTheirType(t *testing.T) {
	body, points := bodyOf[[]point](t), make([]point, 10_000)
	data := encode(t, points)
	assert.Less(t, testing.AllocsPerRun(5, func() { _, _ = body.Append(nil, points) }), 50.0)
	assert.Less(t, testing.AllocsPerRun(5, func() { _, _ = body.Decode(data) }), 50.0)
}

func TestTheCodecWorksUnbound(t *testing.T) {
	sent, got := []point{{7, "a"}}, []point(nil)
	data, err := writable.Codec.Append(nil, sent)
	require.NoError(t, err)
	require.NoError(t, writable.Codec.Decode(data, &got))
	assert.Equal(t, sent, got)
	_, err = writable.Codec.Append(nil, 1)
	assert.ErrorContains(t, err, "Java has no int")
}

func TestClassesAreNamedAsInJava(t *testing.T) {
	classes, err := writable.Classes(reflect.TypeFor[everything]())
	require.NoError(t, err)
	assert.Equal(t, "boolean byte char short int long float double java.lang.String java.lang.String org.apache.hadoop.io.Text "+
		"[B [S [[Ljava.lang.String; example.Point [Lexample.Point; [Lexample.Colour; [Lexample.Shape;", strings.Join(classes, " "))
}

func TestVIntsAreHadoops(t *testing.T) {
	for v, want := range map[int64]string{127: "7f", -112: "90", 128: "8f80", 300: "8e012c", -113: "8770", math.MinInt64: "807fffffffffffffff"} {
		var o writable.Output
		o.VInt(v)
		assert.Equal(t, want, hex.EncodeToString(o.Buf))
		assert.Equal(t, v, (&writable.Input{Buf: o.Buf}).VInt())
	}
}

func TestStringsThatJavaWouldChangeAreErrors(t *testing.T) {
	body := bodyOf[string](t)
	encode(t, strings.Repeat("€", writable.MaxString))
	for s, why := range map[string]string{
		strings.Repeat("x", writable.MaxString+1):   "use writable.Text",
		strings.Repeat("😀", writable.MaxString/2+1): "use writable.Text",
		"\xff": "not valid UTF-8",
	} {
		_, err := body.Append(nil, s)
		assert.ErrorContains(t, err, why)
	}
	_, err := body.Decode([]byte("\x00\x10java.lang.String\x00\x03\xed\xa0\xbd"))
	assert.ErrorContains(t, err, "not valid Unicode")
}

func TestTypesThatJavaLacksAreRefused(t *testing.T) {
	type endless []endless
	for _, v := range []any{0, uint64(0), new(int32), map[string]string{}, endless{}, struct{ hidden bool }{}, []struct{}{}, [2]byte{}} {
		assert.Error(t, writable.Codec.Check(reflect.TypeOf(v)), "%T", v)
	}
}

func errOf[T any](t *testing.T, data []byte) error {
	_, err := bodyOf[T](t).Decode(data)
	return err
}

func TestAClassFromThePeerSelectsNothing(t *testing.T) {
	assert.ErrorContains(t, errOf[point](t, encode(t, writable.Text("t"))), `"org.apache.hadoop.io.Text" where a example.Point is declared`)
	assert.ErrorContains(t, errOf[int64](t, encode(t, int32(1))), `"int" where a long`)
	assert.ErrorContains(t, errOf[[]int64](t, encode(t, []int32{1})), `"int" where a long`)
	assert.ErrorContains(t, errOf[*point](t, encode[*string](t, nil)), "where a example.Point")
	assert.ErrorContains(t, errOf[string](t, encode[*string](t, nil)), "declare a pointer")
	assert.ErrorContains(t, errOf[struct{}](t, encode(t, "s")), "1 objects where 0")
}

func TestFalseLengthsAreErrors(t *testing.T) {
	whole := encode(t, sample)
	for n := range whole {
		require.Error(t, errOf[everything](t, whole[:n]), n)
	}
	assert.ErrorContains(t, errOf[everything](t, append(whole, 0)), "left over")
	assert.ErrorContains(t, errOf[[]int64](t, []byte("\x00\x02[J\x7f\xff\xff\xff")), "cannot fit")
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(f, sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second everything
		if writable.Codec.Decode(data, &first) != nil { // not through a Body, which would contain a panic
			return
		}
		again, err := writable.Codec.Append(nil, first)
		if err != nil {
			require.ErrorContains(t, err, "over Java's limit")
			return
		}
		require.NoError(t, writable.Codec.Decode(again, &second))
		require.Equal(t, again, encode(t, second))
	})
}

type onlyPoints struct{ Point *point }

func (onlyPoints) JavaSuperclass() string { return "example.Shape" }

type notPointers struct{ Point point }

func (notPointers) JavaSuperclass() string { return "example.Shape" }

func TestOnlyDeclaredSubclassesPass(t *testing.T) {
	label := shape{Label: new(writable.Text("l"))}
	data, err := writable.Codec.Append(nil, label)
	require.NoError(t, err)
	assert.Equal(t, "\x00\x00\x00\x01\x00\x0dexample.Shape\x00\x19org.apache.hadoop.io.Text\x01l", string(data))
	assert.ErrorContains(t, writable.Codec.Decode(data, new(onlyPoints)), `got a "org.apache.hadoop.io.Text", for which`)

	label.Point = new(point)
	_, err = writable.Codec.Append(nil, label)
	assert.ErrorContains(t, err, "set one field")
	assert.ErrorContains(t, writable.Codec.Check(reflect.TypeFor[notPointers]()), "pointer to a writable.Value")
}
