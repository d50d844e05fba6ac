package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Each step names its transfer, so repeating one changes nothing.
var (
	Accounts = dispatch.Protocol{Name: "Accounts", Version: 1}
	Debit    = dispatch.NewMethod[Transfer, struct{}](Accounts, "debit", dispatch.Idempotent)
	Credit   = dispatch.NewMethod[Transfer, struct{}](Accounts, "credit", dispatch.Idempotent)
	Settle   = dispatch.NewMethod[Transfer, struct{}](Accounts, "settle", dispatch.Idempotent)
	Inspect  = dispatch.NewMethod[struct{}, Statement](Accounts, "inspect", dispatch.Idempotent)
)

// Transfer moves money. Its ID is unique in the bank.
type Transfer struct {
	ID, From, To string
	Cents        int
}

// Statement is an account's balance, and the money that has left it and may not
// have arrived.
type Statement struct {
	Cents     int
	Unsettled []Transfer
}

// Overdrawn refuses a debit.
type Overdrawn struct{ Short int }

func (e Overdrawn) Error() string   { return fmt.Sprintf("%d cents short", e.Short) }
func (Overdrawn) ErrorKind() string { return "bank.Overdrawn" }

// account is the state of one key's actor, and the content of its file.
type account struct {
	Cents             int
	Debited, Credited map[string]bool
	Unsettled         map[string]Transfer
}

// startAccounts keeps each account in the file of dir that has its name.
func startAccounts(parent actor.Parent, spec dispatch.Spec, dir *os.Root) (*dispatch.Service, error) {
	return dispatch.Keyed(parent, spec, func(in *dispatch.Instance) (dispatch.Routes, error) {
		a, err := load(dir, in.Key())
		if err != nil {
			return nil, err
		}
		saved := func(change func(Transfer) error) func(context.Context, Transfer) (struct{}, error) {
			return func(_ context.Context, t Transfer) (struct{}, error) {
				if err := change(t); err != nil {
					return struct{}{}, err
				}
				if err := a.save(dir, in.Key()); err != nil {
					panic(err) // memory is ahead of the file; the next life reads the file
				}
				return struct{}{}, nil
			}
		}
		return dispatch.Routes{
			Debit.Handle(saved(a.debit)), Credit.Handle(saved(a.credit)), Settle.Handle(saved(a.settle)),
			Inspect.Handle(func(context.Context, struct{}) (Statement, error) {
				return Statement{a.Cents, slices.Collect(maps.Values(a.Unsettled))}, nil
			}),
		}, nil
	}, Debit, Credit, Settle, Inspect)
}

func (a *account) debit(t Transfer) error {
	switch {
	case a.Debited[t.ID]:
		return nil
	case t.Cents > a.Cents:
		return Overdrawn{t.Cents - a.Cents}
	}
	a.Cents -= t.Cents
	a.Debited[t.ID], a.Unsettled[t.ID] = true, t
	return nil
}

func (a *account) credit(t Transfer) error {
	if !a.Credited[t.ID] {
		a.Cents += t.Cents
		a.Credited[t.ID] = true
	}
	return nil
}

func (a *account) settle(t Transfer) error {
	delete(a.Unsettled, t.ID)
	return nil
}

func load(dir *os.Root, name string) (*account, error) {
	a := &account{Debited: map[string]bool{}, Credited: map[string]bool{}, Unsettled: map[string]Transfer{}}
	data, err := dir.ReadFile(name + ".json")
	if errors.Is(err, fs.ErrNotExist) {
		return a, nil
	} else if err != nil {
		return nil, err
	}
	return a, json.Unmarshal(data, a)
}

// save replaces the file in one step, so a process that dies leaves the old
// state or the new. To outlast a power cut it would also have to sync.
func (a *account) save(dir *os.Root, name string) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	if err := dir.WriteFile(name+".new", data, 0o600); err != nil {
		return err
	}
	return dir.Rename(name+".new", name+".json")
}
