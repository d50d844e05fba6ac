package docs_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// These stand for generated messages.
type (
	GetUserRequest = wrapperspb.StringValue
	User           = wrapperspb.BytesValue
)

var (
	Users   = dispatch.Protocol{Name: "acme.v1.Users", Version: 1, Codec: protobuf.Codec}
	GetUser = dispatch.NewMethod[*GetUserRequest, *User](Users, "GetUser", dispatch.Idempotent)
)

type userServer struct{ users map[string]*User }

func (s *userServer) GetUser(ctx context.Context, req *GetUserRequest) (*User, error) {
	user, ok := s.users[req.GetValue()]
	if !ok {
		return nil, fmt.Errorf("%w: user %q", dispatch.NotFound, req.GetValue())
	}
	return user, nil
}

func Example_fromGRPC() {
	sys, _, stop := start()
	defer stop()
	impl := new(userServer)

	users, err := dispatch.Pool(sys, dispatch.Spec{}, GetUser.Handle(impl.GetUser))
	check(err)
	_, err = GetUser.Call(ctx, connect(sys, conn.ServerConfig{}, users), wrapperspb.String("ann"))
	fmt.Println(err)
	// Output: not found: user "ann"
}

type toSlog struct{ *slog.Logger }

func (w toSlog) Write(line []byte) (int, error) {
	var fields map[string]any
	if err := json.Unmarshal(line, &fields); err != nil {
		return 0, err
	}
	level, message := slog.LevelError, fields[zerolog.MessageFieldName]
	_ = level.UnmarshalText(fmt.Append(nil, fields[zerolog.LevelFieldName])) // else it stays
	delete(fields, zerolog.LevelFieldName)
	delete(fields, zerolog.MessageFieldName)
	var attrs []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		attrs = append(attrs, slog.Any(name, fields[name]))
	}
	w.LogAttrs(context.Background(), level, fmt.Sprint(message), attrs...)
	return len(line), nil
}

func Example_slog() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))

	sys := actor.NewSystem(actor.Config{Logger: new(zerolog.New(toSlog{logger}))})
	_, err := actor.Spawn(sys, actor.Spec{Name: "mailer"}, func(c *actor.Context[string]) (actor.Receive[string], error) {
		c.Log().Warn().Int("waiting", 3).Msg("slow")
		return func(context.Context, string) error { return nil }, nil
	})
	check(errors.Join(err, sys.Shutdown(ctx)))
	// Output: level=WARN msg=slow actor=/mailer waiting=3
}

func Example_reloadCertificate() {
	sys, service, stop := start()
	defer stop()

	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		certificate, err := tls.LoadX509KeyPair("tls.crt", "tls.key")
		if err == nil {
			current.Store(&certificate)
		}
		return err
	}
	check(load())
	_, err := actor.Spawn(sys, actor.Spec{Name: "certificate"}, func(c *actor.Context[struct{}]) (actor.Receive[struct{}], error) {
		c.Every(time.Minute, func(context.Context) error {
			if err := load(); err != nil {
				c.Log().Warn().Err(err).Msg("keeping the old certificate")
			}
			return nil
		})
		return func(context.Context, struct{}) error { return nil }, nil
	})
	check(err)
	_, err = conn.Listen(sys, ":1099", conn.ServerConfig{TLS: &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil },
	}}, service)
	check(err)
}

var Apply = dispatch.NewMethod[string, string](dispatch.Protocol{Name: "Orders", Version: 1}, "apply")

type step struct{ state, event string }

var transitions = map[step]string{
	{"open", "pay"}:    "paid",
	{"open", "expire"}: "cancelled",
	{"paid", "ship"}:   "shipped",
}

func newOrder(in *dispatch.Instance) (dispatch.Routes, error) {
	state := "open"
	apply := func(_ context.Context, event string) (string, error) {
		next, ok := transitions[step{state, event}]
		if !ok {
			return "", fmt.Errorf("%w: cannot %s an order that is %s", dispatch.FailedPrecondition, event, state)
		}
		state = next
		return state, nil
	}
	in.After(30*time.Second, func(ctx context.Context) error {
		_, _ = apply(ctx, "expire") // refused if it has been paid
		return nil
	})
	return dispatch.Routes{Apply.Handle(apply)}, nil
}

func Example_stateMachine() {
	sys, _, stop := start()
	defer stop()

	orders, err := dispatch.Keyed(sys, dispatch.Spec{}, newOrder, Apply)
	check(err)
	for _, event := range []string{"ship", "pay", "ship"} {
		state, err := Apply.Call(ctx, dispatch.Key(orders, "order-7"), event)
		fmt.Printf("%q %v\n", state, err)
	}
	// Output:
	// "" failed precondition: cannot ship an order that is open
	// "paid" <nil>
	// "shipped" <nil>
}

var Search = dispatch.NewMethod[string, []string](dispatch.Protocol{Name: "Index", Version: 1}, "search", dispatch.Idempotent)

func searchAll(ctx context.Context, shards []dispatch.Target, query string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	found, failures := make([][]string, len(shards)), make([]error, len(shards))
	var wg sync.WaitGroup
	for i, shard := range shards {
		wg.Go(func() { found[i], failures[i] = Search.Call(ctx, shard, query) })
	}
	wg.Wait()
	return slices.Concat(found...), errors.Join(failures...)
}

func Example_scatterAndGather() {
	sys, _, stop := start()
	defer stop()
	var shards []dispatch.Target
	for _, name := range []string{"a", "b", "c"} {
		shard, err := dispatch.Pool(sys, dispatch.Spec{Name: name}, Search.Handle(func(_ context.Context, query string) ([]string, error) {
			return []string{query + " in " + name}, nil
		}))
		check(err)
		if name == "b" {
			check(shard.Stop(ctx))
		}
		shards = append(shards, shard)
	}
	found, err := searchAll(ctx, shards, "tea")
	fmt.Printf("%q %v\n", found, errors.Is(err, dispatch.Unavailable))
	// Output: ["tea in a" "tea in c"] true
}

func hedged(target dispatch.Target, delay time.Duration) dispatch.Target {
	return dispatch.Intercept(target, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
		if !call.Method.Idempotent || call.Method.Shape != dispatch.Unary || call.OneWay {
			return next.Do(ctx, call)
		}
		var attempts sync.WaitGroup
		defer attempts.Wait() // or one might read the request after the caller has it back
		ctx, cancel := context.WithCancel(ctx)
		defer cancel() // ends the slower attempt
		results := make(chan error, 2)
		attempt := func(own dispatch.Call) {
			attempts.Go(func() { results <- next.Do(ctx, &own) })
		}
		attempt(*call)
		select {
		case err := <-results:
			return err
		case <-time.After(delay):
		}
		attempt(*call)
		if err := <-results; err == nil || dispatch.OutcomeOf(err) == dispatch.Failed {
			return err // the method's own answer
		}
		return <-results
	})
}

func Example_hedging() {
	sys, _, stop := start()
	defer stop()
	var attempts atomic.Int64
	service, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(func(ctx context.Context, name string) (string, error) {
		if attempts.Add(1) == 1 {
			<-ctx.Done()
			return "", ctx.Err()
		}
		return greet(ctx, name)
	}))
	check(err)
	fmt.Println(SayHello.Call(ctx, hedged(connect(sys, conn.ServerConfig{}, service), 10*time.Millisecond), "Jack"))
	// Output: Hello Jack <nil>
}

var Attach = dispatch.NewDuplex[string, string](dispatch.Protocol{Name: "Agents", Version: 1}, "attach")

// ask is a call from the server to the client at the other end of a duplex.
func ask(ctx context.Context, answers *dispatch.Receiver[string], questions *dispatch.Sender[string], question string) (string, error) {
	if err := questions.Send(ctx, question); err != nil {
		return "", err
	}
	return answers.Recv(ctx)
}

// answerAll is the client's side.
func answerAll(ctx context.Context, server dispatch.Target, answer func(string) string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, questions, err := Attach.Open(ctx, server)
	for err == nil {
		var question string
		if question, err = questions.Recv(ctx); err == nil {
			err = answers.Send(ctx, answer(question))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func Example_callBack() {
	sys, _, stop := start()
	defer stop()

	agents, err := dispatch.Pool(sys, dispatch.Spec{}, Attach.Handle(
		func(ctx context.Context, answers *dispatch.Receiver[string], questions *dispatch.Sender[string]) error {
			version, err := ask(ctx, answers, questions, "version")
			fmt.Println(version)
			return err
		}))
	check(err)
	check(answerAll(ctx, connect(sys, conn.ServerConfig{}, agents), func(question string) string { return question + " 3" }))
	// Output: version 3
}
