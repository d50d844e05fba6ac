package codec_test

import (
	"fmt"

	"github.com/stagecoach/stagecoach/codec"
)

type Order struct {
	Item  string
	Count int
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleFor() {
	body, err := codec.For[Order](nil) // fails if an Order cannot arrive equal
	check(err)
	data, err := body.Append(nil, Order{Item: "tea", Count: 2})
	check(err)
	order, err := body.Decode(data)
	check(err)
	fmt.Println(body.Name(), order)
	// Output: cbor {tea 2}
}

func ExampleFor_json() {
	body, err := codec.For[Order](codec.JSON)
	check(err)
	data, err := body.Append(nil, Order{Item: "tea", Count: 2})
	check(err)
	fmt.Println(string(data))
	// Output: {"Item":"tea","Count":2}
}

func ExampleFor_refused() {
	type Login struct {
		User     string
		password string //nolint:unused // It is here to be refused.
	}
	_, err := codec.For[Login](nil)
	fmt.Println(err)
	// Output: codec: cbor cannot carry codec_test.Login.password: an unexported field would be lost; export it or tag it `cbor:"-"`
}

func ExampleDecoder() {
	sent := codec.Frame{Kind: codec.Reply, ID: 7, Body: []byte("Hello")}
	data := append(codec.AppendHeader(nil, &sent), sent.Body...)

	var decoder codec.Decoder
	var got codec.Frame
	data = data[4:] // the length of the rest
	n, err := decoder.DecodeHeader(data, &got)
	check(err)
	fmt.Println(got.ID, string(data[n:]))
	// Output: 7 Hello
}

type Event interface{ isEvent() }

type Opened struct{ Owner string }
type Closed struct{ Reason string }

func (Opened) isEvent() {}
func (Closed) isEvent() {}

var bankCodec = codec.Sum(codec.JSON, map[string]Event{
	"opened": Opened{},
	"closed": Closed{},
})

func ExampleSum() {
	body, err := codec.For[[]Event](bankCodec)
	check(err)
	data, err := body.Append(nil, []Event{Opened{"Ann"}, Closed{"moved"}})
	check(err)
	fmt.Println(string(data))
	// Output: [{"opened":{"Owner":"Ann"}},{"closed":{"Reason":"moved"}}]
}
