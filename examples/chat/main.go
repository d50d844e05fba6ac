// Chat pushes each line of a room to its remote subscribers. One of them does not
// read; the room drops it and tells it why, and nobody else waits.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	Chat = dispatch.Protocol{Name: "Chat", Version: 1}
	Join = dispatch.NewStream[struct{}, string](Chat, "join")
	Say  = dispatch.NewMethod[string, int](Chat, "say") // returns how many it reached
)

// ErrTooSlow ends the stream of a subscriber that has fallen behind.
const ErrTooSlow = dispatch.Kind("chat.TooSlow")

func newRoom(in *dispatch.Instance) (dispatch.Routes, error) {
	members := make(map[*dispatch.Sender[string]]bool)
	return dispatch.Routes{
		Join.HandleLater(func(ctx context.Context, _ struct{}, member *dispatch.Sender[string]) error {
			members[member] = true
			in.Watch(ctx, func(context.Context, actor.Ended) error { // its stream has ended
				delete(members, member)
				return nil
			})
			return nil
		}),
		Say.Handle(func(_ context.Context, line string) (reached int, _ error) {
			for member := range members {
				switch err := member.TrySend(line); {
				case err == nil:
					reached++
				case errors.Is(err, actor.ErrFull):
					member.Close(ErrTooSlow)
				default:
					member.Close(err)
				}
			}
			return reached, nil
		}),
	}, nil
}

func main() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The program ends either way.

	rooms := must(dispatch.Keyed(sys, dispatch.Spec{}, newRoom, Join, Say))
	srv := must(conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, rooms))
	lobby := func() dispatch.Target {
		return dispatch.Key(must(conn.Dial(sys, srv.Addr().String(), conn.ClientConfig{})), "lobby")
	}
	speaker := lobby()
	quick := must(Join.Open(ctx, lobby(), struct{}{}))
	slow := must(Join.Open(ctx, lobby(), struct{}{}))

	audience, last := 0, ""
	for i := 1; i <= 2000; i++ {
		if reached := must(Say.Call(ctx, speaker, fmt.Sprint("line ", i))); reached != audience {
			audience = reached
			fmt.Printf("line %d reached %d\n", i, reached)
		}
		last = must(quick.Recv(ctx))
	}
	fmt.Println("quick read up to", last)

	line, err := slow.Recv(ctx)
	for ; err == nil; line, err = slow.Recv(ctx) {
		last = line
	}
	fmt.Printf("slow read up to %s; too slow: %v\n", last, errors.Is(err, ErrTooSlow))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
