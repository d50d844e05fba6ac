package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	exitFailed  = 1
	exitUsage   = 2
	exitNotRun  = 3
	exitUnknown = 4
)

type command struct {
	name, operands, about string
	least, most           int
	// define adds the command's own flags, and returns its work.
	define func(*session, *flag.FlagSet) work
}

type work func(ctx context.Context, operands []string) error

var commands = []command{
	{"list", "ADDR [METHOD]", "List a server's methods, or show the messages of one", 1, 2, defineList},
	{"call", "ADDR METHOD [BODY]", "Call a method or open a stream, with JSON in and out", 2, 3, defineCall},
	{"load", "ADDR METHOD [BODY]", "Repeat a call, and report its rate and latency", 2, 3, defineLoad},
	{"health", "ADDR [SERVICE]", "Check that a server, or one of its services, takes calls", 1, 2, defineHealth},
	{"tree", "ADDR", "Print the supervisor tree", 1, 1, defineTree},
	{"top", "ADDR", "Watch services, methods and connections", 1, 1, defineTop},
	{"names", "URL", "List a registry's names and their providers", 1, 1, defineNames},
	{"registry", "", "Run the embedded registry", 0, 0, defineRegistry},
}

const legend = `
ADDR    host:port, unix:path, stagecoach://host[:port]/Name or zk://hosts/path/Name
METHOD  Protocol.method
BODY    JSON, @file, or - for standard input

Example: stagecoach call 127.0.0.1:1099 HelloService.sayHello '"Jack"'

Exit status: 0 done, 1 failed, 2 wrong usage or input, 3 not run, 4 outcome unknown.
Run "stagecoach COMMAND -help" for a command's flags.
`

// inFlags rewords the library's advice about this side's configuration.
var inFlags = strings.NewReplacer(
	"ServerConfig.TLS, or ServerConfig.Plaintext", "-cert, or -plaintext",
	"ClientConfig.TLS", "-tls", "ClientConfig.Plaintext", "-plaintext",
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	s := &session{stdin: stdin, stdout: stdout, stderr: stderr}
	err := s.execute(ctx, args)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "stagecoach:", clean(inFlags.Replace(err.Error())))
	return exitStatus(err)
}

func exitStatus(err error) int {
	_, misused := errors.AsType[usageError](err)
	failure, fromCall := errors.AsType[*dispatch.Error](err)
	switch {
	case misused:
		return exitUsage
	case fromCall && failure.Outcome == dispatch.NotRun:
		return exitNotRun
	case fromCall && failure.Outcome == dispatch.Unknown:
		return exitUnknown
	}
	return exitFailed
}

// usageError is a mistake in the command line or the input.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (s *session) execute(ctx context.Context, args []string) error {
	if len(args) == 0 {
		overview(s.stderr)
		return usagef("name a command")
	}
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		if len(args) == 1 {
			overview(s.stdout)
			return nil
		}
		args = []string{args[1], "-help"}
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		return usagef(`no command %q; run "stagecoach help"`, args[0])
	}
	c, flags := commands[i], flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	do := c.define(s, flags)
	operands, err := parse(flags, args[1:])
	switch synopsis := strings.TrimSpace(fmt.Sprintf("stagecoach %s [flags] %s", c.name, c.operands)); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(s.stdout, "%s.\n\nUsage: %s\n\n", c.about, synopsis)
		flags.SetOutput(s.stdout)
		flags.PrintDefaults()
		return nil
	case err != nil:
		return usagef(`%w; run "stagecoach %s -help"`, err, c.name)
	case len(operands) < c.least || len(operands) > c.most:
		return usagef("usage: %s", synopsis)
	}

	log := zerolog.Nop() // a caller gets its errors as results
	if c.name == "registry" {
		log = zerolog.New(s.stderr).Level(zerolog.WarnLevel).With().Timestamp().Logger()
	}
	s.sys = actor.NewSystem(actor.Config{Logger: &log})
	defer s.sys.Stop(context.WithoutCancel(ctx)) //nolint:errcheck // The command has its result.
	return do(ctx, operands)
}

// operandOr returns an operand that may have been left out.
func operandOr(operands []string, index int, absent string) string {
	if index < len(operands) {
		return operands[index]
	}
	return absent
}

func overview(w io.Writer) {
	fmt.Fprint(w, "Usage: stagecoach COMMAND [flags] ...\n\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-9s%-20s%s\n", c.name, c.operands, c.about)
	}
	fmt.Fprint(w, legend)
}

// parse takes flags before, between and after the operands. A negative number is
// an operand.
func parse(flags *flag.FlagSet, args []string) (operands []string, err error) {
	for len(args) > 0 {
		word, take := args[0], 1
		if _, err := strconv.ParseFloat(word, 64); err == nil || word == "-" || !strings.HasPrefix(word, "-") {
			operands, args = append(operands, word), args[1:]
			continue
		}
		if f := flags.Lookup(strings.TrimLeft(word, "-")); f != nil {
			if _, isSwitch := f.Value.(interface{ IsBoolFlag() bool }); !isSwitch {
				take = min(2, len(args))
			}
		}
		if err := flags.Parse(args[:take]); err != nil {
			return nil, err
		}
		args = args[take:]
	}
	return operands, nil
}
