package registry

import (
	"errors"
	"strings"

	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	errNoAnswer      = errors.New("the registry has not answered")
	errCannotConnect = errors.New("cannot connect")
	errRerouting     = errors.New("earlier sends are still moving from a provider that failed")
)

// isPermanent reports an error that only a change of configuration can mend.
func isPermanent(err error) bool {
	code, _ := errors.AsType[dispatch.Code](err)
	switch code {
	case dispatch.Invalid, dispatch.Unauthenticated, dispatch.Denied, dispatch.TooLarge:
		return true
	}
	return isNotOffered(code)
}

// isNotOffered reports that a server does not offer what was asked of it.
func isNotOffered(code dispatch.Code) bool {
	return code == dispatch.UnknownService || code == dispatch.UnknownMethod || code == dispatch.UnknownVersion
}

// isLocal tells an error of the client or its connection from a server's answer,
// which has no Cause.
func isLocal(err *dispatch.Error) bool { return err.Cause != nil }

// neverConnected reports that a client could not connect for a request.
func neverConnected(err *dispatch.Error) bool {
	return err.Code == dispatch.Unavailable && err.Outcome == dispatch.NotRun && isLocal(err)
}

// initFailed reports that the actor of one key could not start. Such an error has
// the code and the kind that init gave it, so only its text can tell.
func initFailed(err *dispatch.Error) bool {
	return err.Outcome == dispatch.NotRun && strings.HasPrefix(err.Message, "the actor did not start: ")
}
