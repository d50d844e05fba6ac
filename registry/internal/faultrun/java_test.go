package faultrun

import (
	"context"
	"reflect"
	"testing"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
)

// The Java wires have only calls, to one service a port, and keep the promises that
// docs/hadoop.md lists.

// format is the wire between a run's callers and its nodes.
type format string

const (
	nativeFormat format = "native"
	hadoopFormat format = "Hadoop"
	hbaseFormat  format = "HBase"
)

func TestPromisesHoldOnHadoopsWire(t *testing.T) { runSeeds(t, hadoopFormat) }
func TestPromisesHoldOnHBasesWire(t *testing.T)  { runSeeds(t, hbaseFormat) }

var (
	javaProtocol   = dispatch.Protocol{Name: "JavaTrial", Version: 1, Codec: opaque{}}
	javaPlain      = dispatch.NewMethod[[]byte, []byte](javaProtocol, "plain")
	javaIdempotent = dispatch.NewMethod[[]byte, []byte](javaProtocol, "idempotent", dispatch.Idempotent)
	javaOnce       = dispatch.NewMethod[[]byte, []byte](javaProtocol, "once", dispatch.AtMostOnce)
	javaLater      = dispatch.NewMethod[[]byte, []byte](javaProtocol, "later")
	javaLaterOnce  = dispatch.NewMethod[[]byte, []byte](javaProtocol, "laterOnce", dispatch.AtMostOnce)
)

// opaque passes bytes off as protobuf messages, which neither wire looks into.
type opaque struct{}

func (opaque) Name() string                             { return "protobuf" }
func (opaque) Check(reflect.Type) error                 { return nil }
func (opaque) Append(buf []byte, v any) ([]byte, error) { return append(buf, v.([]byte)...), nil }

func (opaque) Decode(data []byte, into any) error {
	*into.(*[]byte) = data
	return nil
}

func (h *handlers) javaRoutes() dispatch.Routes {
	return dispatch.Routes{
		javaPlain.Handle(h.now), javaIdempotent.Handle(h.now), javaOnce.Handle(h.now),
		javaLater.HandleLater(h.later), javaLaterOnce.HandleLater(h.later),
	}
}

// javaSetup is what a run on a Java wire has beside a native one.
type javaSetup struct {
	wire    conn.Wire
	service string // the one that the servers offer
	signed  bool   // no corrupted byte gets through
}

func newJavaSetup(f format, d *dice) *javaSetup {
	var security sasl.Config
	if !d.oneIn(4) {
		security = sasl.Config{
			Protection: pick(d, sasl.Authentication, sasl.Integrity, sasl.Integrity, sasl.Privacy),
			Token:      func(context.Context) (sasl.Token, error) { return sasl.Token{Password: []byte("secret")}, nil },
			Password:   func(context.Context, []byte) (string, []byte, error) { return "alice", []byte("secret"), nil },
		}
	}
	s := &javaSetup{hadoop.Wire{Security: security, User: "alice"}, pick(d, pool, single), security.Protection > sasl.Authentication}
	if f == hbaseFormat {
		s.wire = hbase.Wire{Security: security, User: "alice", Service: javaProtocol.Name}
	}
	return s
}

// narrow turns an op into one that the run's wire can carry.
func (c *caller) narrow(o *op) {
	if c.java == nil {
		return
	}
	d := c.dice
	o.form, o.service, o.key = call, c.java.service, ""
	o.passTo, o.endsKey = "", false
	o.method = pick(d, javaPlain, javaPlain, javaIdempotent, javaOnce, javaLater, javaLaterOnce)
	o.size = max(o.size, 1) // an empty request has its ticket in a header
	if o.size > c.budget {  // it would end the connection, and with it the calls of others
		o.size = 40 << 10
	}
	if c.format == hadoopFormat {
		o.lane = dispatch.Normal
		if o.conduct == hangs { // neither a deadline nor a cancellation would end it
			o.conduct = dawdles
		}
	}
}
