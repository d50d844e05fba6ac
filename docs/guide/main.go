// Guide is the program of docs/guide.md: a stock service, and a buyer that finds
// it in a registry.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

func main() {
	url := flag.String("registry", "stagecoach://localhost", "the registry's URL")
	serving := flag.Bool("serve", false, "run the service, and buy nothing")
	count := flag.Int("buy", 1, "how much tea to buy")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	sys := actor.NewSystem(actor.Config{})
	var err error
	if *serving {
		err = serve(ctx, sys, *url)
	} else {
		err = buy(ctx, sys, *url, Order{Item: "tea", Count: *count})
	}
	stop() // a second signal ends the process at once
	if err := errors.Join(err, sys.Shutdown(context.Background())); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, sys *actor.System, url string) error {
	reg, err := registry.Open(sys, url, conn.ClientConfig{})
	if err != nil {
		return err
	}
	stock, err := dispatch.Spawn(sys, dispatch.Spec{Name: "stock"}, newStock)
	if err != nil {
		return err
	}
	srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, stock)
	if err != nil {
		return err
	}
	if _, err := registry.Bind(ctx, sys, reg, "Stock", srv.Addr().String()); err != nil {
		return err
	}
	log.Println("serving on", srv.Addr())
	<-ctx.Done()
	return nil
}

func buy(ctx context.Context, sys *actor.System, url string, order Order) error {
	stock, err := registry.Lookup(sys, url+"/Stock", registry.Config{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()

	left, err := Take.Call(ctx, stock, order)
	switch short, isShort := errors.AsType[Short](err); {
	case err == nil:
		fmt.Println("bought;", left, "left")
	case isShort:
		fmt.Println("ask for", short.Left, "at most")
	case dispatch.OutcomeOf(err) == dispatch.NotRun:
		return fmt.Errorf("nothing was taken, so try again: %w", err)
	case dispatch.OutcomeOf(err) == dispatch.Unknown:
		return fmt.Errorf("check the stock before you try again: %w", err)
	default:
		return err
	}
	return nil
}
