package actor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
)

type Add struct {
	N   int
	Sum actor.Reply[int]
}

func newAdder(*actor.Context[Add]) (actor.Receive[Add], error) {
	sum := 0
	return func(_ context.Context, m Add) error {
		if m.N < 0 {
			return errors.New("negative number")
		}
		sum += m.N
		m.Sum.Send(sum)
		return nil
	}, nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	adder, err := actor.Spawn(sys, actor.Spec{Name: "adder"}, newAdder)
	check(err)
	check(adder.Send(ctx, Add{N: 1}))
	sum, err := actor.Ask(ctx, adder, func(r actor.Reply[int]) Add { return Add{N: 2, Sum: r} })
	fmt.Println(sum, err)
	check(sys.Shutdown(ctx))
	// Output: 3 <nil>
}

func ExampleSupervise() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	sums, err := actor.Supervise(sys, actor.Spec{
		Name:     "sums",
		Children: actor.Policy{Strategy: actor.OneForAll, MaxRestarts: 3, Window: time.Minute},
	})
	check(err)
	adder, err := actor.Spawn(sums, actor.Spec{Name: "adder"}, newAdder)
	check(err)
	for _, n := range []int{5, -1, 2} {
		fmt.Println(actor.Ask(ctx, adder, func(r actor.Reply[int]) Add { return Add{N: n, Sum: r} }))
	}
	check(sys.Shutdown(ctx))
	// Output:
	// 5 <nil>
	// 0 actor: crashed: /sums/adder: negative number
	// 2 <nil>
}

func ExampleLoop() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	printer, err := actor.Loop(sys, actor.Spec{}, func(c *actor.Context[string]) (func(context.Context) error, error) {
		return func(context.Context) error {
			for line, ok := c.Next(); ok; line, ok = c.Next() {
				fmt.Println(line)
			}
			return nil
		}, nil
	})
	check(err)
	check(printer.Send(ctx, "hello"))
	check(sys.Shutdown(ctx))
	// Output: hello
}

type Greet struct {
	Name  string
	Reply actor.Reply[string]
}

// The actor sets its messages aside until slow work has given it what it needs.
func ExampleGo() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	load := func(context.Context) (string, error) { return "Hello", nil }
	greeter, err := actor.Spawn(sys, actor.Spec{}, func(c *actor.Context[Greet]) (actor.Receive[Greet], error) {
		greeting := ""
		actor.Go(c.Scope, load, func(_ context.Context, loaded string, err error) error {
			greeting = loaded
			c.Unstash()
			return err
		})
		return func(_ context.Context, m Greet) error {
			if greeting != "" {
				m.Reply.Send(greeting + " " + m.Name)
			} else if err := c.Stash(m); err != nil {
				m.Reply.Fail(err) // the stash is full
			}
			return nil
		}, nil
	})
	check(err)
	fmt.Println(actor.Ask(ctx, greeter, func(r actor.Reply[string]) Greet { return Greet{"Jack", r} }))
	check(sys.Shutdown(ctx))
	// Output: Hello Jack <nil>
}

func ExampleScope_Watch() {
	sys := actor.NewSystem(actor.Config{})
	adder, err := actor.Spawn(sys, actor.Spec{}, newAdder)
	check(err)
	watcher, err := actor.Spawn(sys, actor.Spec{}, func(c *actor.Context[Add]) (actor.Receive[Add], error) {
		c.After(time.Millisecond, adder.Stop)
		c.Watch(adder, func(_ context.Context, e actor.Ended) error {
			fmt.Println("ended:", e.Err)
			return actor.Done
		})
		return adder.Send, nil
	})
	check(err)
	<-watcher.Done()
	check(sys.Shutdown(context.Background()))
	// Output: ended: <nil>
}

func ExampleScope_Every() {
	sys := actor.NewSystem(actor.Config{})
	countdown, err := actor.Spawn(sys, actor.Spec{}, func(c *actor.Context[struct{}]) (actor.Receive[struct{}], error) {
		left := 3
		c.Defer(func() { fmt.Println("lift-off") })
		c.Every(time.Millisecond, func(context.Context) error {
			fmt.Println(left)
			left--
			if left == 0 {
				return actor.Done
			}
			return nil
		})
		return func(context.Context, struct{}) error { return nil }, nil
	})
	check(err)
	<-countdown.Done()
	check(sys.Shutdown(context.Background()))
	// Output:
	// 3
	// 2
	// 1
	// lift-off
}

func ExampleEvent() {
	sys := actor.NewSystem(actor.Config{Observe: func(e actor.Event) { fmt.Println(e.Path, e.Kind) }})
	_, err := actor.Spawn(sys, actor.Spec{Name: "adder"}, newAdder)
	check(err)
	check(sys.Shutdown(context.Background()))
	// Output:
	// /adder started
	// /adder stopped
	// / stopped
}

func ExampleSystem_Snapshot() {
	sys := actor.NewSystem(actor.Config{})
	sums, err := actor.Supervise(sys, actor.Spec{Name: "sums"})
	check(err)
	_, err = actor.Spawn(sums, actor.Spec{Name: "adder"}, newAdder)
	check(err)
	for _, member := range sys.Snapshot().Actors {
		fmt.Println(member.Path, member.State)
	}
	check(sys.Shutdown(context.Background()))
	// Output:
	// / running
	// /sums running
	// /sums/adder running
}

func ExampleForward() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{Logger: new(zerolog.Nop())})
	defer func() { check(sys.Stop(ctx)) }()
	adder, err := actor.Spawn(sys, actor.Spec{Name: "adder"}, newAdder)
	check(err)
	router, err := actor.Spawn(sys, actor.Spec{Name: "router"}, func(*actor.Context[Add]) (actor.Receive[Add], error) {
		return func(ctx context.Context, m Add) error {
			return actor.Forward(ctx, adder, m.Sum, func(r actor.Reply[int]) Add { return Add{N: m.N, Sum: r} })
		}, nil
	})
	check(err)

	_, err = actor.Ask(ctx, router, func(r actor.Reply[int]) Add { return Add{N: -1, Sum: r} })
	fmt.Println(err)
	// Output: actor: crashed: /adder: negative number
}
