package dispatch

import (
	"context"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/internal/transport"
)

// DefaultTimeout bounds a Call, and the opening of a stream, whose context has
// no deadline.
const DefaultTimeout = 30 * time.Second

// Target is where calls go: a *Service, a client, or a look-up in a registry.
type Target interface {
	// Do carries out call. It returns when a call has its result, a send is
	// queued, or a stream is open. After an error, call may be given to Do again.
	Do(ctx context.Context, call *Call) error
}

// Call is a call, a send or the opening of a stream on its way to a Target. An
// interceptor may change Service, Key and Lane, and call SetHeader.
type Call struct {
	Method  *Signature
	Service string // set by Named
	Key     string // set by Key
	Headers map[string]string
	Lane    Lane
	OneWay  bool

	named, keyed bool // an outer Named or Key has set the field
	encoded      bool // body is that of a send
	body         []byte
	stream       *transport.StreamEnd
	payload      payload
	onSent       func(server net.Addr)
}

// payload is the one place where a call's Go types are erased.
type payload interface {
	size() int
	encode(buf []byte) ([]byte, error)
	decode(body []byte) error
	request() any // a *Req
	respond(value any)
	share() // lets copies of the call run at once
}

// SetHeader adds a header to this call alone.
func (c *Call) SetHeader(name, value string) { c.Headers = withEntry(c.Headers, name, value) }

// encode returns the request's body. buffer supplies the memory, given a hint
// of the size. A send keeps its body, since its sender may have changed the
// request by the time that another Target gets the call.
func (c *Call) encode(buffer func(size int) []byte) ([]byte, *Error) {
	if c.encoded {
		return c.body, nil
	}
	if c.Method.unusable != nil {
		return nil, Errorf(Invalid, NotRun, "%w", c.Method.unusable)
	}
	body, err := c.payload.encode(buffer(c.payload.size()))
	if err != nil {
		return nil, Errorf(Invalid, NotRun, "the request of %v: %w", c.Method, err)
	}
	if c.OneWay {
		c.body, c.encoded = body, true
	}
	return body, nil
}

// decode takes the body of the response.
func (c *Call) decode(body []byte) *Error {
	if err := c.payload.decode(body); err != nil {
		return Errorf(Internal, Failed, "%v ran, but its response is unreadable: %w", c.Method, err)
	}
	return nil
}

// Letter is the dead letter of a one-way send.
type Letter struct {
	Method *Signature
	Key    string
	// Request points to the request, or is its encoded body if it came over a wire.
	Request any
}

// Intercept returns a Target that passes each call to f, which may change it,
// refuse it, or give it to next.
//
// f may also give next several copies of a call at once, as in hedging, and return while
// some still run. The caller gets the response that came first. A send, or the opening
// of a stream, must not be in two places at once.
func Intercept(next Target, f func(ctx context.Context, call *Call, next Target) error) Target {
	return intercepted{next, f}
}

type intercepted struct {
	next Target
	f    func(context.Context, *Call, Target) error
}

func (t intercepted) Do(ctx context.Context, call *Call) error {
	if call.payload != nil && !call.OneWay && call.stream == nil {
		call.payload.share()
	}
	return t.f(ctx, call, t.next)
}

func (t intercepted) Address() string { return addressOf(t.next) }

// addressOf lets telemetry name the server behind a wrapper. It is "" if the target names none.
func addressOf(target Target) string {
	if target, ok := target.(interface{ Address() string }); ok {
		return target.Address()
	}
	return ""
}

// Named addresses the service with that Spec.Name, where a server has several
// of one protocol. Where Named is nested, the outermost wins.
func Named(target Target, service string) Target { return named{target, service} }

type named struct {
	next    Target
	service string
}

func (t named) Address() string { return addressOf(t.next) }

func (t named) Do(ctx context.Context, call *Call) error {
	if call.named {
		return t.next.Do(ctx, call)
	}
	call.Service, call.named = t.service, true
	err := t.next.Do(ctx, call)
	if err != nil {
		call.named = false // the call may go to another target
	}
	return err
}

// Key addresses the actor of one key in a Keyed service. A key has 1 to 1,024 bytes.
// Where Key is nested, the outermost wins.
func Key(target Target, key string) Target { return keyed{target, key} }

type keyed struct {
	next Target
	key  string
}

func (t keyed) Address() string { return addressOf(t.next) }

func (t keyed) Do(ctx context.Context, call *Call) error {
	if call.keyed {
		return t.next.Do(ctx, call)
	}
	call.Key, call.keyed = t.key, true
	err := t.next.Do(ctx, call)
	if err != nil {
		call.keyed = false // the call may go to another target
	}
	return err
}
