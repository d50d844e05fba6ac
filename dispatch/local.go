package dispatch

import (
	"context"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// localRequest is what a job from this process has in place of a frame.
type localRequest struct {
	key     string
	headers map[string]string
	request any        // a pointer to it
	call    *localCall // nil for a send
}

// address is where a call in this process goes.
type address struct {
	method  *Signature
	service string
	key     string
	headers map[string]string
	lane    Lane
}

// init sets what a method and ctx say of where a call goes.
func (to *address) init(ctx context.Context, method *Signature) {
	o := outgoingOf(ctx)
	to.method, to.headers, to.lane = method, o.headers, method.Lane
	if o.hasLane {
		to.lane = o.lane
	}
}

// Do implements Target. Nothing is encoded.
func (s *Service) Do(ctx context.Context, call *Call) error {
	if s.gating != nil {
		return s.gating.target.Do(ctx, call)
	}
	to := address{call.Method, call.Service, call.Key, call.Headers, call.Lane}
	var err *Error
	switch request := call.payload.request(); {
	case call.OneWay:
		err = s.send(ctx, new(localSend), &to, request)
	case call.stream != nil:
		err = s.open(ctx, call, &to, request)
	default:
		c := new(localCall)
		err = s.call(ctx, c, &to, request)
		if err == nil {
			call.payload.respond(c.value)
		}
	}
	return err.orNil()
}

// inProcess returns the service behind a target that is a *Service, but for any Key
// and Named, whose settings it adds to the address. Calls to it need no Call value.
func inProcess(target Target, to *address) *Service {
	for hasKey, hasName := false, false; ; {
		switch t := target.(type) {
		case *Service:
			if t != nil && t.gating != nil {
				return nil
			}
			return t
		case keyed:
			if !hasKey {
				to.key, hasKey = t.key, true
			}
			target = t.next
		case named:
			if !hasName {
				to.service, hasName = t.service, true
			}
			target = t.next
		default:
			return nil
		}
	}
}

// resolve returns the endpoint that takes a request from this process.
func (s *Service) resolve(to *address, kind codec.Kind) (*endpoint, *Error) {
	e, err := s.find(to)
	if err != nil {
		return nil, err
	}
	return e, e.checkRequest(kind, to.key)
}

func (s *Service) find(to *address) (*endpoint, *Error) {
	if e := s.bySignature[to.method]; e != nil && to.service == "" {
		return e, nil
	}
	e, refusal := s.table.Find(to.method.routeAt(to.service))
	switch {
	case refusal != nil:
		return nil, fromFault(refusal)
	case !sameTypes(e.sig, to.method):
		return nil, Errorf(Invalid, NotRun, "%v is a %s from %v to %v here, and the caller declares it otherwise",
			e.sig, e.sig.Shape, e.sig.Request, e.sig.Response)
	}
	return e, nil
}

// enter gives the dispatcher an event. Its mailbox may be full during a restart.
func (s *Service) enter(ctx context.Context, what any) *Error {
	switch {
	case s.ref.Send(ctx, event{is: what}) == nil:
		return nil
	case ctx.Err() != nil && !chans.IsClosed(s.Done()):
		return contextError(ctx, NotRun)
	}
	return s.unavailable(NotRun)
}
