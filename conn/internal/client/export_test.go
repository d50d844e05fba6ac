package client

import (
	"context"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
)

// StartAfter returns a client whose latest request had the id last.
func StartAfter(parent actor.Parent, address string, format wire.Wire, last uint64) (dispatch.Target, error) {
	cfg := Config{Dialer: new(net.Dialer).DialContext, Wire: format, Attempts: 1, MaxFrame: 1 << 20, Idle: time.Minute, PeerTimeout: time.Minute}
	c, err := start(parent, Address{Network: "tcp", Dial: address}, cfg, last)
	return dispatch.Intercept(nil, func(ctx context.Context, call *dispatch.Call, _ dispatch.Target) error {
		if err := c.Do(ctx, call); err != nil {
			return err
		}
		return nil
	}), err
}
