package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/dispatch/otel"
)

type Item struct {
	SKU   int64
	Name  string
	Cents int
}

var (
	Find   = dispatch.NewMethod[int64, Item](dispatch.Protocol{Name: "Catalog", Version: 1}, "find", dispatch.Idempotent)
	Add    = dispatch.NewMethod[Item, int](dispatch.Protocol{Name: "Cart", Version: 1}, "add")
	Charge = dispatch.NewMethod[int, string](dispatch.Protocol{Name: "Payments", Version: 1}, "charge")
)

func openShop(sys *actor.System, address string, telemetry *otel.Telemetry) (*conn.Server, error) {
	spec := func(name string, queue int) dispatch.Spec {
		return dispatch.Spec{Name: name, Queue: queue, Interceptors: []dispatch.Interceptor{telemetry.Intercept}}
	}
	mailer, err := actor.Spawn(sys, actor.Spec{Name: "mailer"}, func(*actor.Context[int]) (actor.Receive[int], error) {
		return func(_ context.Context, receipt int) error {
			if receipt%3000 == 0 {
				return errors.New("smtp: connection reset by peer")
			}
			return nil
		}, nil
	})
	if err != nil {
		return nil, err
	}

	catalog, catalogErr := dispatch.Pool(sys, spec("Catalog", 0), Find.Handle(func(ctx context.Context, sku int64) (Item, error) {
		return Item{sku, fmt.Sprint("Item ", sku), 995}, pause(ctx, time.Millisecond+rand.N(3*time.Millisecond))
	}))
	carts, cartsErr := dispatch.Keyed(sys, spec("Cart", 0), func(*dispatch.Instance) (dispatch.Routes, error) {
		total := 0
		return dispatch.Routes{Add.Handle(func(_ context.Context, item Item) (int, error) {
			total += item.Cents
			return total, nil
		})}, nil
	}, Add)
	payments, paymentsErr := dispatch.Spawn(sys, spec("Payments", 16), func(*dispatch.Instance) (dispatch.Routes, error) {
		receipt, outage := 0, time.Now().Add(20*time.Second)
		return dispatch.Routes{Charge.Handle(func(ctx context.Context, _ int) (string, error) {
			if time.Now().After(outage) {
				outage = outage.Add(30 * time.Second)
				return "", errors.Join(pause(ctx, 8*time.Second), errors.New("the bank did not answer"))
			}
			receipt++
			return fmt.Sprint("receipt ", receipt), mailer.Send(ctx, receipt)
		})}, nil
	})
	if err := errors.Join(catalogErr, cartsErr, paymentsErr); err != nil {
		return nil, err
	}
	for _, service := range []*dispatch.Service{catalog, carts, payments} {
		if _, err := telemetry.Watch(service.Spec().Name, service); err != nil {
			return nil, err
		}
	}
	return conn.Listen(sys, address, conn.ServerConfig{}, catalog, carts, payments)
}

func startShoppers(sys *actor.System, address string, telemetry *otel.Telemetry) error {
	shoppers, err := actor.Supervise(sys, actor.Spec{Name: "shoppers"})
	if err != nil {
		return err
	}
	client, err := conn.Dial(shoppers, address, conn.ClientConfig{Attempts: 1})
	if err != nil {
		return err
	}
	shop := telemetry.Target(client)
	for n := range 32 {
		cart := dispatch.Key(shop, fmt.Sprint("cart-", n))
		_, err := actor.Loop(shoppers, actor.Spec{Name: "shopper#"}, func(*actor.Context[struct{}]) (func(context.Context) error, error) {
			return func(ctx context.Context) error {
				for pause(ctx, thinkingTime()) == nil {
					_ = visit(ctx, shop, cart) // a shopper who is turned away comes back
				}
				return nil
			}, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func visit(ctx context.Context, shop, cart dispatch.Target) error {
	item, err := Find.Call(ctx, shop, rand.Int64N(1000))
	if err != nil || rand.N(3) > 0 {
		return err
	}
	total, err := Add.Call(ctx, cart, item)
	if err != nil || rand.N(3) > 0 {
		return err
	}
	_, err = Charge.Call(ctx, shop, total)
	return err
}

// thinkingTime makes the load rise and fall.
func thinkingTime() time.Duration {
	tide := math.Sin(float64(time.Now().UnixMilli()) / 3000)
	return time.Duration((20 + 8*tide) * float64(time.Millisecond))
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
