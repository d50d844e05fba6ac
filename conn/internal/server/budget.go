package server

import (
	"context"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// budget is the actor that owns a server's flow.Budget. It never waits, so anyone may
// wait for it. Its methods are safe for any goroutine. They do nothing once the
// server has ended.
type budget struct {
	ref   actor.Ref[budgetMessage]
	limit int
	// growth is what the windows of all duplexes grow from. It is a small part of the
	// limit, so that unread items hold up their senders before they fill the budget.
	growth *transport.Pool
}

type budgetMessage func(*flow.Budget)

// Undelivered makes no dead letter of a message to a budget that has ended.
func (budgetMessage) Undelivered() []any { return nil }

// lease is the budget's answer.
type lease struct {
	bytes int  // 0 for a refusal
	fits  bool // they are within the shares of the caller and the service
	free  int  // what the whole budget has left
}

func startBudget(parent actor.Parent, limit int) (budget, error) {
	state := flow.NewBudget(limit) // it outlasts a restart, as the messages about it do
	ref, err := actor.Spawn(parent, actor.Spec{Name: "budget", Mailbox: 256}, func(*actor.Context[budgetMessage]) (actor.Receive[budgetMessage], error) {
		return func(_ context.Context, m budgetMessage) error {
			m(state)
			return nil
		}, nil
	})
	return budget{ref, limit, transport.NewPool(min(limit/4, 1<<30))}, err
}

// overdraft is what the duplexes of one client may send beyond their windows' growth.
func (b budget) overdraft() int { return min(b.limit/128+1, 32<<20) }

func (b budget) do(m budgetMessage) { _ = b.ref.Send(context.Background(), m) }

func ask[T any](ctx context.Context, b budget, f func(*flow.Budget) T) (T, error) {
	return actor.Ask(ctx, b.ref, func(r actor.Reply[T]) budgetMessage {
		return func(state *flow.Budget) { r.Send(f(state)) }
	})
}

// slack is how much a connection may hold beyond its needs, so that it seldom asks.
// There is none once a quarter of the budget is in use.
func (b budget) slack(free int) int {
	if free < b.limit-b.limit/4 {
		return 0
	}
	return min(b.limit/256, 512<<10)
}

// take leases at least n bytes if there is room, or else exactly n if they are forced.
func (b budget) take(a *flow.Account, use flow.Use, n int, force bool) lease {
	granted, _ := ask(context.Background(), b, func(state *flow.Budget) lease {
		for _, bytes := range [...]int{n + b.slack(state.Free()-n), n} {
			if taken := state.Take(a, use, bytes); taken {
				return lease{bytes, true, state.Free()}
			}
		}
		if !force {
			return lease{free: state.Free()}
		}
		state.Force(a, use, n)
		return lease{n, false, state.Free()}
	})
	return granted
}

// await leases n bytes as soon as there is room. After an error it holds none.
func (b budget) await(ctx context.Context, a *flow.Account, use flow.Use, n int) error {
	_, err := b.wait(ctx, &flow.Waiter{Account: a, Use: use, Bytes: n})
	return err
}

// reserve is await for a call that is about to run, and returns the bytes that it got.
func (b budget) reserve(ctx context.Context, a *flow.Account, r *transport.Request, decoded, reply int) (int, error) {
	use, method := reservedFor(r)
	return b.wait(ctx, &flow.Waiter{Account: a, Use: use, Bytes: decoded + reply, Method: method, Reply: reply})
}

// finish follows reserve when the call has ended. The account keeps the bytes.
func (b budget) finish(a *flow.Account, r *transport.Request) {
	use, method := reservedFor(r)
	reserved, nextReply := r.Reserved, r.NextReply
	b.do(func(state *flow.Budget) { state.Finish(a, use, method, reserved, nextReply) })
}

func reservedFor(r *transport.Request) (_ flow.Use, method string) {
	route := r.Endpoint.Route()
	method = route.Protocol + "." + route.Method
	if r.Forwarded { // it may wait for a server that forwards here, whose calls must be able to pass it
		method += " forwarded"
	}
	return useOf(bridge.ServiceOf(r), flow.Replies), method
}

func (b budget) wait(ctx context.Context, w *flow.Waiter) (int, error) {
	granted, err := actor.Ask(ctx, b.ref, func(r actor.Reply[int]) budgetMessage {
		w.Granted = func() { r.Send(w.Bytes) }
		w.Dropped = func() { r.Fail(net.ErrClosed) }
		return func(state *flow.Budget) { state.Wait(w) }
	})
	if err != nil {
		b.do(func(state *flow.Budget) { state.Withdraw(w) })
	}
	return granted, err
}

func (b budget) give(a *flow.Account, use flow.Use, n int) {
	b.do(func(state *flow.Budget) { state.Give(a, use, n) })
}

func (b budget) close(a *flow.Account) {
	b.do(func(state *flow.Budget) { state.Close(a) })
}

// overBudget has a large request stay away longer, since even its refusal costs
// the whole transfer.
func overBudget(bytes int) *dispatch.Error {
	pause := min(50*time.Millisecond+time.Duration(bytes>>10)*100*time.Microsecond, time.Second)
	return &dispatch.Error{
		Code: dispatch.Overloaded, Outcome: dispatch.NotRun, RetryAfter: pause,
		Message: "the server is overloaded: its byte budget has no more room for this caller and service",
	}
}
