// Hadoop serves Java clients, and is a client of HDFS, with or without Kerberos.
//
//	hadoop serve -listen 127.0.0.1:9000
//	hadoop serve -listen :9000 -principal echo/_HOST -keytab echo.keytab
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
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
	"github.com/stagecoach/stagecoach/registry"
)

var errUsage = errors.New(`usage: hadoop serve [OPTIONS] [-token PASSWORD] -listen ADDR
       hadoop ls [OPTIONS] [-user NAME] -namenode ADDR[,ADDR] PATH
options:
  -principal NAME  the server's Kerberos principal
  -keytab FILE     this program's keys; without it, ls uses the ticket from kinit
  -qop LIST        of auth, auth-int and auth-conf; by default auth-conf for serve, and any for ls
  -plaintext       allow traffic beyond loopback with less than auth-conf`)

type options struct {
	listen, nameNodes, user  string
	principal, keytab, token string
	qop                      sasl.Protection
	plaintext                bool
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	if len(args) == 0 {
		return errUsage
	}
	var o options
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.listen, "listen", "", "")
	flags.StringVar(&o.nameNodes, "namenode", "", "")
	flags.StringVar(&o.user, "user", "", "")
	flags.StringVar(&o.principal, "principal", "", "")
	flags.StringVar(&o.keytab, "keytab", "", "")
	flags.StringVar(&o.token, "token", "", "")
	flags.Var(&o.qop, "qop", "")
	flags.BoolVar(&o.plaintext, "plaintext", false, "")
	if err := flags.Parse(args[1:]); err != nil {
		return errors.Join(err, errUsage)
	}

	sys := actor.NewSystem(actor.Config{})
	defer func() { err = errors.Join(err, sys.Shutdown(context.WithoutCancel(ctx))) }()
	switch {
	case args[0] == "serve" && o.listen != "" && flags.NArg() == 0 && (o.principal == "" || o.keytab != ""):
		return serve(ctx, sys, o, out)
	case args[0] == "ls" && o.nameNodes != "" && flags.NArg() == 1 && o.token == "":
		return ls(ctx, sys, o, flags.Arg(0), out)
	}
	return errUsage
}

// serve offers one service to Java clients. Unless it is secured, Stagecoach's own
// format shares the port.
func serve(ctx context.Context, sys *actor.System, o options, out io.Writer) error {
	service, err := echo.Start(sys)
	if err != nil {
		return err
	}
	wire := echo.Wire
	wire.Security, err = serverSecurity(sys, o)
	if err != nil {
		return err
	}
	wires := []conn.Wire{wire}
	if o.keytab == "" && o.token == "" {
		wires = append(wires, conn.Native)
	}
	srv, err := conn.Listen(sys, o.listen, conn.ServerConfig{Wires: wires, Plaintext: o.plaintext}, service)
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

// ls has no core-site.xml to say whether the cluster is secured. So unless an option
// says that it is, ls uses credentials only once the NameNode has demanded them.
func ls(ctx context.Context, sys *actor.System, o options, path string, out io.Writer) error {
	listWith := func(security sasl.Config) error {
		client := conn.ClientConfig{Wire: hadoop.Wire{Security: security, User: o.user, Protocol: nameNode.Name}, Plaintext: o.plaintext}
		active, err := registry.LookupIn(sys, registry.Fixed(strings.Split(o.nameNodes, ",")...), "hdfs", registry.Config{Client: client})
		if err != nil {
			return err
		}
		return list(ctx, active, path, out)
	}
	if o.principal == "" && o.keytab == "" && o.qop == 0 {
		if err := listWith(sasl.Config{}); !errors.Is(err, dispatch.Unauthenticated) {
			return err
		}
	}
	security, err := clientSecurity(sys, o)
	if err != nil {
		return err
	}
	return listWith(security)
}
