// Overload offers a service ten times what it can take. It goes on answering at
// its capacity, refuses the rest, and lets a quiet client and health checks through.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	Reports = dispatch.Protocol{Name: "Reports", Version: 1}
	Render  = dispatch.NewMethod[string, string](Reports, "render")
	Status  = dispatch.NewMethod[string, string](Reports, "status", dispatch.Priority)
)

func main() {
	sys := actor.NewSystem(actor.Config{})
	srv := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, must(newReports(sys))))
	greedy := must(conn.Dial(sys, srv.Addr().String(), conn.ClientConfig{}))
	quiet := must(conn.Dial(sys, srv.Addr().String(), conn.ClientConfig{}))

	fmt.Println("The service can render 800 reports in these 4 s.")
	for _, t := range flood(greedy, quiet) {
		fmt.Printf("%-13s %4d answered, the slowest in %3d ms; %4d refused; %d timed out\n",
			t.name, t.answered, t.slowest.Milliseconds(), t.refused, t.late)
	}
	if err := sys.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// newReports has four renderers, and does not tell the pool so: that finds out how
// many calls to run at once. Fairness and shedding are on by default too.
func newReports(parent actor.Parent) (*dispatch.Service, error) {
	renderers := make(chan struct{}, 4)
	return dispatch.Pool(parent, dispatch.Spec{},
		Render.Handle(func(ctx context.Context, name string) (string, error) {
			select {
			case renderers <- struct{}{}:
				defer func() { <-renderers }()
			case <-ctx.Done():
				return "", ctx.Err()
			}
			time.Sleep(20 * time.Millisecond)
			return "a report on " + name, nil
		}),
		Status.Handle(func(context.Context, string) (string, error) { return "up", nil }))
}

func flood(greedy, quiet dispatch.Target) []tally {
	loads := []<-chan tally{
		offer("greedy client", Render, greedy, 2000),
		offer("quiet client", Render, quiet, 10),
		offer("health checks", Status, greedy, 10),
	}
	return []tally{<-loads[0], <-loads[1], <-loads[2]}
}

type tally struct {
	name                    string
	answered, refused, late int
	slowest                 time.Duration
}

type result struct {
	took time.Duration
	err  error
}

func (t *tally) add(r result) {
	switch {
	case r.err == nil:
		t.answered, t.slowest = t.answered+1, max(t.slowest, r.took)
	case dispatch.OutcomeOf(r.err) == dispatch.NotRun: // safe to repeat, here or elsewhere
		t.refused++
	case errors.Is(r.err, context.DeadlineExceeded):
		t.late++
	default:
		log.Fatal(r.err)
	}
}

// offer starts perSecond calls a second for 4 s, whether or not answers come.
func offer(name string, method dispatch.Method[string, string], target dispatch.Target, perSecond int) <-chan tally {
	results, total := make(chan result), make(chan tally, 1)
	for i := range 4 * perSecond {
		time.AfterFunc(time.Duration(i)*time.Second/time.Duration(perSecond), func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			begin := time.Now()
			_, err := method.Call(ctx, target, "sales")
			results <- result{time.Since(begin), err}
		})
	}
	go func() {
		t := tally{name: name}
		for range 4 * perSecond {
			t.add(<-results)
		}
		total <- t
	}()
	return total
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
