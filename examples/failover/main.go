// Failover publishes a service under a name, and calls it while its providers come
// and go.
//
//	failover                                              the whole story, in one process
//	failover provider -registry URL -listen ADDR
//	failover consumer -registry URL -every 5ms -for 20s
//
// URL is stagecoach://host:port or zk://host:port,host:port/registry. For the
// former, run "stagecoach registry".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

var (
	Hello    = dispatch.Protocol{Name: "HelloService", Version: 1}
	SayHello = dispatch.NewMethod[string, string](Hello, "sayHello", dispatch.Idempotent)
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "failover:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	sys := actor.NewSystem(actor.Config{})
	defer func() { err = errors.Join(err, sys.Shutdown(context.Background())) }()
	if len(args) == 0 {
		return story(ctx, sys, out)
	}

	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	url := flags.String("registry", "stagecoach://127.0.0.1", "the registry's `URL`")
	plaintext := flags.Bool("plaintext", false, "allow connections beyond loopback, without TLS")
	var role func(registry.Registry) error
	switch args[0] {
	case "provider":
		listen := flags.String("listen", "127.0.0.1:0", "the `address` to serve on")
		role = func(reg registry.Registry) error {
			_, binding, err := provide(ctx, sys, reg, *listen, conn.ServerConfig{Plaintext: *plaintext})
			if err != nil {
				return err
			}
			fmt.Fprintln(out, "serving at", binding.Address())
			select {
			case <-ctx.Done():
				return nil
			case <-binding.Done():
				return errors.New("somebody has unbound " + Hello.Name)
			}
		}
	case "consumer":
		c := consumer{out: out}
		flags.DurationVar(&c.every, "every", 500*time.Millisecond, "the pause between calls")
		flags.DurationVar(&c.timeout, "timeout", 7*time.Second, "the deadline of a call")
		flags.IntVar(&c.tries, "tries", 2, "how many calls may fail in a row")
		duration := flags.Duration("for", 20*time.Second, "how long to go on")
		role = func(reg registry.Registry) (err error) {
			cfg := registry.Config{Client: conn.ClientConfig{Plaintext: *plaintext}}
			if c.hello, err = registry.LookupIn(sys, reg, Hello.Name, cfg); err != nil {
				return err
			}
			end := time.Now().Add(*duration)
			return c.callUntil(ctx, func(string) bool { return time.Now().After(end) })
		}
	default:
		return fmt.Errorf("unknown command %q; use provider or consumer, or none for the whole story", args[0])
	}
	if _ = flags.Parse(args[1:]); flags.NArg() > 0 { // Parse exits on an error
		return fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	}
	reg, err := registry.Open(sys, *url, conn.ClientConfig{Plaintext: *plaintext}, zookeeper.Config{})
	if err != nil {
		return err
	}
	return role(reg)
}
