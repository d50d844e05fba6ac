package echo_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/bench/echo"
)

func TestAStaleReplyFailsTheCall(t *testing.T) {
	var first []byte
	client := echo.Client(func() (echo.Caller, error) {
		return func(_ context.Context, request []byte) ([]byte, error) {
			if first == nil {
				first = bytes.Clone(request)
			}
			return first, nil
		}, nil
	})
	calls, err := client.Checked(1, 64)
	require.NoError(t, err)
	require.NoError(t, calls[0].Once())
	require.ErrorContains(t, calls[0].Once(), "reply differs")
}
