// Bank keeps one actor and one file for each account, and conserves money across
// crashes.
//
// A transfer takes three steps: debit, credit, settle. No account waits for
// another, so transfers cannot deadlock. A debit is saved together with a note of
// where the money is going, so anyone can finish a transfer that was cut short.
package main

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"regexp"
	"strings"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

var accountName = regexp.MustCompile(`^[a-z]{1,64}$`)

// transfer is safe to repeat after any error.
func transfer(ctx context.Context, bank dispatch.Target, t Transfer) error {
	if t.Cents <= 0 || !accountName.MatchString(t.From) || !accountName.MatchString(t.To) {
		return fmt.Errorf("transfer %q needs a positive amount, and account names of 1 to 64 small letters", t.ID)
	}
	if _, err := Debit.Call(ctx, dispatch.Key(bank, t.From), t); err != nil {
		return err
	}
	if _, err := Credit.Call(ctx, dispatch.Key(bank, t.To), t); err != nil {
		return err
	}
	_, err := Settle.Call(ctx, dispatch.Key(bank, t.From), t)
	return err
}

// resume finishes every transfer that was cut short.
func resume(ctx context.Context, bank dispatch.Target, dir *os.Root) error {
	files, err := fs.Glob(dir.FS(), "*.json")
	if err != nil {
		return err
	}
	for _, file := range files {
		s, err := Inspect.Call(ctx, dispatch.Key(bank, strings.TrimSuffix(file, ".json")), struct{}{})
		if err != nil {
			return err
		}
		for _, t := range s.Unsettled {
			if err := transfer(ctx, bank, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func main() {
	ctx := context.Background()
	path := must(os.MkdirTemp("", "bank"))
	defer os.RemoveAll(path)
	dir := must(os.OpenRoot(path))
	defer dir.Close()

	sys := actor.NewSystem(actor.Config{})
	bank := must(startAccounts(sys, dispatch.Spec{}, dir))
	show := func(when string) {
		shop := must(Inspect.Call(ctx, dispatch.Key(bank, "shop"), struct{}{}))
		farm := must(Inspect.Call(ctx, dispatch.Key(bank, "farm"), struct{}{}))
		fmt.Printf("%s: shop %d, farm %d, unsettled %d\n", when, shop.Cents, farm.Cents, len(shop.Unsettled))
	}
	must(Credit.Call(ctx, dispatch.Key(bank, "shop"), Transfer{ID: "opening", Cents: 100}))
	check(transfer(ctx, bank, Transfer{"eggs", "shop", "farm", 30}))
	show("paid")
	fmt.Println("refused:", transfer(ctx, bank, Transfer{"tractor", "shop", "farm", 500}))

	must(Debit.Call(ctx, dispatch.Key(bank, "shop"), Transfer{"milk", "shop", "farm", 20}))
	check(sys.Stop(ctx)) // between a debit and its credit

	sys = actor.NewSystem(actor.Config{})
	bank = must(startAccounts(sys, dispatch.Spec{}, dir))
	show("restarted")
	check(resume(ctx, bank, dir))
	show("resumed")
	check(sys.Shutdown(ctx))
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
