package main

import (
	"context"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

// Account keeps running totals for each other account, so a credit is safe to repeat.
type Account struct {
	Cents          int
	Sent, Received map[string]int
}

// Payment is an amount, and the account at the other end.
type Payment struct {
	Other string
	Cents int
}

var (
	Bank     = dispatch.Protocol{Name: "Bank", Version: 1}
	Deposit  = dispatch.NewMethod[int, int](Bank, "deposit", dispatch.AtMostOnce)
	Transfer = dispatch.NewMethod[Payment, int](Bank, "transfer", dispatch.AtMostOnce)
	Balance  = dispatch.NewMethod[struct{}, int](Bank, "balance", dispatch.Idempotent)
	pay      = dispatch.NewMethod[string, int](Bank, "pay")
	credit   = dispatch.NewMethod[Payment, int](Bank, "credit", dispatch.Idempotent)
)

// startNode serves accounts at address, and returns the address that it got.
func startNode(ctx context.Context, parent actor.Parent, store cluster.Store, address string) string {
	var bank *dispatch.Service
	bank = must(cluster.Keyed(parent, cluster.Config{Store: store}, func(in *dispatch.Instance, a *Account) (dispatch.Routes, error) {
		return a.routes(in, bank), nil
	}, Deposit, Transfer, Balance, pay, credit))
	address = must(conn.Listen(parent, address, conn.ServerConfig{}, bank)).Addr().String()
	check(cluster.Join(ctx, parent, bank, address))
	return address
}

func (a *Account) routes(in *dispatch.Instance, bank dispatch.Target) dispatch.Routes {
	if a.Sent == nil {
		a.Sent, a.Received = make(map[string]int), make(map[string]int)
	}
	return dispatch.Routes{
		Balance.Handle(func(context.Context, struct{}) (int, error) { return a.Cents, nil }),
		Deposit.Handle(func(_ context.Context, cents int) (int, error) {
			a.Cents += cents
			return a.Cents, nil
		}),
		// The debit and the reminder to pay commit together.
		Transfer.Handle(func(ctx context.Context, p Payment) (int, error) {
			if p.Cents <= 0 || p.Cents > a.Cents {
				return 0, fmt.Errorf("%s cannot pay %d cents out of %d", in.Key(), p.Cents, a.Cents)
			}
			a.Cents -= p.Cents
			a.Sent[p.Other] += p.Cents
			return a.Cents, cluster.Remind(ctx, p.Other, time.Now(), pay, p.Other)
		}),
		// The account stays free meanwhile, so two that pay each other cannot deadlock.
		pay.HandleLater(func(_ context.Context, other string, reply actor.Reply[int]) {
			total := Payment{in.Key(), a.Sent[other]}
			actor.Go(in.Scope,
				func(ctx context.Context) (int, error) { return credit.Call(ctx, dispatch.Key(bank, other), total) },
				func(_ context.Context, cents int, err error) error {
					if err != nil {
						reply.Fail(err) // so the reminder fires again
					} else {
						reply.Send(cents)
					}
					return nil
				})
		}),
		credit.Handle(func(_ context.Context, total Payment) (int, error) {
			fresh := max(total.Cents-a.Received[total.Other], 0)
			a.Received[total.Other] += fresh
			a.Cents += fresh
			return fresh, nil
		}),
	}
}
