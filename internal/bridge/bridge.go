// Package bridge gives the packages that carry calls, such as conn and registry,
// the parts of package dispatch that its users have no need of.
package bridge

import (
	"context"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/gate"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// internals is implemented in dispatch/bridge.go.
var internals = transport.Dispatch.(interface {
	Flatten(error, dispatch.Code, dispatch.Outcome) *dispatch.Error
	ContextError(context.Context, dispatch.Outcome) *dispatch.Error
	FromFault(*codec.Fault) *dispatch.Error
	ToFault(*dispatch.Error) *codec.Fault

	Route(*dispatch.Signature, string) codec.Route
	Encode(*dispatch.Call, func(int) []byte) ([]byte, *dispatch.Error)
	Decode(*dispatch.Call, []byte) *dispatch.Error
	FromHandlerOf(context.Context, dispatch.Protocol) bool
	Letter(*dispatch.Call) dispatch.Letter
	Stream(*dispatch.Call) *transport.StreamEnd
	StreamError(*transport.StreamEnd) error
	OnSent(*dispatch.Call) *func(net.Addr)

	Endpoints(*dispatch.Service) ([]transport.Endpoint, error)
	NewRequests(int) transport.Requests
	Submit(*dispatch.Service, transport.Requests)
	TrySubmit(*dispatch.Service, transport.Requests) bool
	RequireInitAfter(context.Context, time.Time) error

	GatedKeyed(actor.Parent, dispatch.Spec, func(*dispatch.Instance) (dispatch.Routes, gate.Key, error),
		dispatch.Target, *dispatch.Service, func(dispatch.Info) dispatch.Info, func(context.Context), []dispatch.Declaration) (*dispatch.Service, dispatch.Target, error)
	GateTarget(*dispatch.Service) dispatch.Target
})
