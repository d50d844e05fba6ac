package codec_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/codec"
)

func typeRefused[T any](t *testing.T, c codec.Codec, want string) {
	t.Helper()
	_, err := codec.For[T](c)
	assert.ErrorContains(t, err, want)
}

type writeOnly struct{}

func (writeOnly) MarshalText() ([]byte, error) { return nil, nil }

func TestTypesThatCannotArriveEqualAreRefused(t *testing.T) {
	type item struct{ Name, secret string }
	type order struct{ Items []item }
	type base struct{ ID int }
	type Empty struct{}
	type Self struct{ *Self }
	_ = item{secret: "unused otherwise"}
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		typeRefused[order](t, c, "codec_test.order.Items[].secret: an unexported field would be lost; export it or tag it `"+c.Name()+`:"-"`)
		typeRefused[struct{ C chan int }](t, c, ".C: a chan")
		typeRefused[map[string]func()](t, c, "[]: a func")
		typeRefused[[]complex128](t, c, "use two floats")
		typeRefused[[]fmt.Stringer](t, c, "[]: an interface loses its dynamic type; declare its cases with codec.Sum")
		typeRefused[map[any]int](t, c, "cannot be a map key")
		typeRefused[map[struct{ P *int }]int](t, c, "cannot be a map key")
		typeRefused[struct{ Err error }](t, c, ".Err: an interface")
		typeRefused[**int](t, c, "use a single pointer")
		typeRefused[map[*int]int](t, c, "cannot be a map key")
		typeRefused[writeOnly](t, c, "add UnmarshalText")
		typeRefused[struct{ *base }](t, c, ".base: an unexported field")
		typeRefused[struct{ *Empty }](t, c, ".Empty: an embedded pointer with no field of its own")
		typeRefused[Self](t, c, "embeds itself")
		typeRefused[struct {
			A int `json:"B"`
			B int
		}](t, c, `.B: the name "B" is taken`)
		typeRefused[struct {
			base
			ID int
		}](t, c, ".base.ID; rename one")
		typeRefused[struct {
			time.Time
			Note string
		}](t, c, "would stand for the whole struct")
	})
	typeRefused[map[float64]int](t, codec.JSON, "cannot be a map key")
	typeRefused[struct {
		N int `cbor:"n,keyasint"`
	}](t, codec.CBOR, "keyasint needs a number")
	typeRefused[struct {
		_ struct{} `cbor:",toarray"`
		*Order
	}](t, codec.CBOR, ".Order: a toarray struct cannot tell")
	typeRefused[order](t, nil, "cbor cannot carry")
}

// These have an unmarshal method alone, as a type that is read from a settings file may.
type (
	grade    int
	colour   string
	defaults struct {
		Retries int
		Limits  map[string]int
		Next    *defaults
	}
)

func (g *grade) UnmarshalText(text []byte) error { *g = grade(len(text)); return nil }

func (d *defaults) UnmarshalJSON(data []byte) error {
	type plain defaults
	err := json.Unmarshal(data, (*plain)(d))
	if d.Retries == 0 {
		d.Retries = 3
	}
	return err
}

func (c *colour) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return errors.New("no colour")
	}
	*c = colour(strings.ToUpper(string(text)))
	return nil
}

func TestALoneUnmarshalMethodNeverChangesAValue(t *testing.T) {
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		arrivesEqual(t, c, []colour{"RED"})
		arrivesEqual(t, c, grade(3)) // an integer is not text
		appendFails(t, c, []colour{"red"}, "at [0]: the unmarshal method of codec_test.colour would read this value as another")
		appendFails(t, c, colour(""), "refuses this value: no colour")
		decodeFails[colour](t, c, sentAs(t, c, ""), "no colour")
		decodeFails[colour](t, c, sentAs(t, c, (*int)(nil)), "got null")
	})
	typeRefused[map[colour]int](t, codec.JSON, "add MarshalText")
	looksLike(t, codec.JSON, struct {
		C colour `json:",string"`
	}{"RED"}, "json", `{"C":"\"RED\""}`)

	chain := &defaults{Retries: 1, Limits: map[string]int{"a": 1, "b": 2}}
	for range 40 { // reading each level back must not double the work
		chain = &defaults{Retries: 2, Next: chain}
	}
	arrivesEqual(t, codec.JSON, chain)
	appendFails(t, codec.JSON, defaults{}, "would read this value as another")
	reads(t, codec.JSON, "{}", defaults{Retries: 3})
}

func TestARefusalAdvisesNoEditOfAnotherModule(t *testing.T) {
	type zone time.Location
	type mine struct{ hidden int }
	_ = mine{hidden: 1}
	advice := func(pkg string) string {
		return "an unexported field would be lost; that is up to package " + pkg + ", so send a type of your own in its place"
	}
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		typeRefused[struct{ Zone *time.Location }](t, c, ".Zone.name: "+advice("time"))
		typeRefused[zone](t, c, advice("time"))
		typeRefused[struct{ sync.Mutex }](t, c, advice("sync"))
		typeRefused[url.Error](t, c, ".Err: an interface loses its dynamic type; that is up to package net/url")
		typeRefused[sql.Null[mine]](t, c, ".V.hidden: an unexported field would be lost; export it")
	})
}

func TestSkippedAndEmbeddedFieldsAreAccepted(t *testing.T) {
	type base struct{ At time.Time }
	type Extra struct{ Note string }
	type tree struct {
		base
		*Extra
		Children []tree
		Done     chan int `json:"-"`
		cache    []int    `cbor:"-" json:"-"`
	}
	inCBORAndJSON(t, func(t *testing.T, c codec.Codec) {
		want := tree{base: base{time.Unix(1, 2).UTC()}, Children: []tree{{Extra: &Extra{"a"}}}}
		sent := want
		sent.Done, sent.cache = make(chan int), []int{1}
		assert.Equal(t, want, carried(t, c, sent))
	})
}
