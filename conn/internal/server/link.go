package server

import (
	"context"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// link is a connection as its services and streams see it, and their only way to send it
// a message. It implements transport.Sink. Its fields are fixed.
type link struct {
	*socket.Outlet
	owner   socket.Owner
	visitor *visitor // set if the owner is the gateway, which runs many connections
	budget  budget
	account *flow.Account
}

// completed is requests that have ended.
type completed struct{ requests transport.Requests }

func newLink(n *connection, v *visitor) *link {
	return &link{socket.NewOutlet(n.socket), n.C.Self(), v, n.server.budget, n.handshake.account}
}

func (l *link) tell(message any) {
	if l.visitor != nil {
		message = forVisitor{l.visitor, message}
	}
	socket.Tell(l.owner, message)
}

func (l *link) Complete(requests transport.Requests) { l.tell(completed{requests}) }
func (l *link) Emit(f codec.Frame)                   { l.tell(&socket.Emitted{Frame: f}) }

func (l *link) Reserve(ctx context.Context, r *transport.Request, decoded, reply int) (int, error) {
	return l.budget.reserve(ctx, l.account, r, decoded, reply)
}
