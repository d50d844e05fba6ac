package main

import (
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	Stock = dispatch.Protocol{Name: "Stock", Version: 1}
	Take  = dispatch.NewMethod[Order, int](Stock, "take") // returns how many are left
)

type Order struct {
	Item  string
	Count int
}

type Short struct{ Left int }

func (e Short) Error() string   { return fmt.Sprintf("only %d left", e.Left) }
func (Short) ErrorKind() string { return "stock.Short" }

func newStock(*dispatch.Instance) (dispatch.Routes, error) {
	shelf := map[string]int{"tea": 5}
	return dispatch.Routes{
		Take.Handle(func(_ context.Context, o Order) (int, error) {
			switch {
			case o.Count < 1:
				return 0, fmt.Errorf("%w: take at least one", dispatch.Invalid)
			case o.Count > shelf[o.Item]:
				return 0, Short{Left: shelf[o.Item]}
			}
			shelf[o.Item] -= o.Count
			return shelf[o.Item], nil
		}),
	}, nil
}
