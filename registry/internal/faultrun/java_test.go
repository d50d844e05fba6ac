package faultrun

import (
	"context"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
)

// The Java wires have only calls, to one service a port, and keep the promises that
// docs/hadoop.md lists.

// javaSetup is what a run on a Java wire has beside a native one.
type javaSetup struct {
	wire    conn.Wire
	service string // the one that the servers offer
	signed  bool   // no corrupted byte gets through
}

func newJavaSetup(k kind, d *dice) *javaSetup {
	var security sasl.Config
	if !d.oneIn(4) {
		security = sasl.Config{
			Protection: pick(d, sasl.Authentication, sasl.Integrity, sasl.Integrity, sasl.Privacy),
			Token:      func(context.Context) (sasl.Token, error) { return sasl.Token{Password: []byte("secret")}, nil },
			Password:   func(context.Context, []byte) (string, []byte, error) { return "alice", []byte("secret"), nil },
		}
	}
	s := &javaSetup{hadoop.Wire{Security: security, User: "alice"}, pick(d, pool, single), security.Protection > sasl.Authentication}
	if k == hbaseKind {
		s.wire = hbase.Wire{Security: security, User: "alice", Service: protoProtocol.Name}
	}
	return s
}

// narrowToJava turns an op into one that the run's wire can carry.
func (c *caller) narrowToJava(o *op) {
	d := c.dice
	o.form, o.service, o.key = call, c.java.service, ""
	o.passTo, o.endsKey = "", false
	o.method = pick(d, protoPlain, protoPlain, protoIdempotent, protoOnce, protoLater, protoLaterOnce)
	o.size = max(o.size, 1) // an empty request has its ticket in a header
	if o.size > c.budget {  // it would end the connection, and with it the calls of others
		o.size = 40 << 10
	}
	if c.kind == hadoopKind {
		o.lane = dispatch.Normal
		if o.conduct == hangs { // neither a deadline nor a cancellation would end it
			o.conduct = dawdles
		}
	}
}
