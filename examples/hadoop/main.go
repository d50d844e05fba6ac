// Hadoop serves Java clients, and is a client of HDFS.
//
//	hadoop serve -listen 127.0.0.1:9000
//	hadoop ls -namenode 127.0.0.1:8020 /user
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
	"github.com/stagecoach/stagecoach/registry"
)

var errUsage = errors.New(`usage: hadoop serve [-plaintext] -listen ADDR
       hadoop ls [-plaintext] [-user NAME] -namenode ADDR[,ADDR] PATH`)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	if len(args) == 0 {
		return errUsage
	}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	listen := flags.String("listen", "", "")
	nameNodes := flags.String("namenode", "", "")
	user := flags.String("user", "", "")
	plaintext := flags.Bool("plaintext", false, "") // needed beyond loopback
	if err := flags.Parse(args[1:]); err != nil {
		return errors.Join(err, errUsage)
	}

	sys := actor.NewSystem(actor.Config{})
	defer func() { err = errors.Join(err, sys.Shutdown(context.WithoutCancel(ctx))) }()
	switch {
	case args[0] == "serve" && *listen != "" && flags.NArg() == 0:
		return serve(ctx, sys, *listen, *plaintext, out)
	case args[0] == "ls" && *nameNodes != "" && flags.NArg() == 1:
		client := conn.ClientConfig{Wire: hadoop.Wire{User: *user, Protocol: nameNode.Name}, Plaintext: *plaintext}
		active, err := registry.LookupIn(sys, registry.Fixed(strings.Split(*nameNodes, ",")...), "hdfs", registry.Config{Client: client})
		if err != nil {
			return err
		}
		return list(ctx, active, flags.Arg(0), out)
	}
	return errUsage
}

// serve offers one service to Java and to Stagecoach clients, on one port.
func serve(ctx context.Context, sys *actor.System, address string, plaintext bool, out io.Writer) error {
	service, err := echo.Start(sys)
	if err != nil {
		return err
	}
	srv, err := conn.Listen(sys, address, conn.ServerConfig{Wires: []conn.Wire{conn.Native, echo.Wire}, Plaintext: plaintext}, service)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "listening on", srv.Addr())
	select {
	case <-ctx.Done():
		return nil
	case <-srv.Done():
		return srv.Err()
	}
}
