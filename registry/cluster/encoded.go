package cluster

import (
	"context"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// This file holds calls whose request is kept encoded: sends, reminders and forwarded calls.

type targetFunc func(context.Context, *dispatch.Call) error

func (f targetFunc) Do(ctx context.Context, call *dispatch.Call) error { return f(ctx, call) }

// These stand in for any method and any stream, since bytes travel as they are.
var (
	encodedMethod = dispatch.NewMethod[[]byte, []byte](dispatch.Protocol{Name: "cluster"}, "encoded")
	encodedStream = dispatch.NewStream[[]byte, []byte](dispatch.Protocol{Name: "cluster"}, "encoded")
)

// addressedLike returns a target that gives each call the method, key, headers and lane of another.
func addressedLike(like *dispatch.Call, next targetFunc) dispatch.Target {
	return targetFunc(func(ctx context.Context, call *dispatch.Call) error {
		call.Method, call.Key, call.Headers, call.Lane = like.Method, like.Key, like.Headers, like.Lane
		return next(ctx, call)
	})
}

// callEncoded makes a call like the given one, with request as its body, and drops the response.
func callEncoded(ctx context.Context, target dispatch.Target, like *dispatch.Call, request []byte) error {
	_, err := encodedMethod.Call(ctx, addressedLike(like, target.Do), request)
	return err
}

func encodeRequest(call *dispatch.Call) ([]byte, error) {
	body, err := bridge.Encode(call, func(int) []byte { return nil })
	if err != nil {
		return nil, err
	}
	return body, nil
}
