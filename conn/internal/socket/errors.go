package socket

import (
	"fmt"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// PlaintextError refuses an address beyond loopback, under the named kind of configuration.
func PlaintextError(address any, config string) error {
	return fmt.Errorf("conn: %v is beyond loopback; set %s.TLS, or %[2]s.Plaintext if the network is trusted", address, config)
}

// TooLarge is the error for a body that its receiver does not take.
func TooLarge(what string, size, limit int, outcome dispatch.Outcome) *dispatch.Error {
	return dispatch.Errorf(dispatch.TooLarge, outcome,
		"a %s of %d bytes is over the receiver's limit of %d; use a stream, or raise MaxFrame", what, size, limit)
}

// CredentialError is the error of a hook that gets or checks a credential. It is
// final, unless the hook ran out of time or gave a code of its own.
func CredentialError(cause error) *dispatch.Error {
	err := bridge.Flatten(cause, dispatch.Unauthenticated, dispatch.NotRun)
	if err.Code == dispatch.DeadlineExceeded || err.Code == dispatch.Canceled {
		err.Code = dispatch.Unavailable
	}
	return err
}
