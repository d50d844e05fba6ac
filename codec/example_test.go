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
