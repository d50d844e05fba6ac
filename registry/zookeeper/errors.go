package zookeeper

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Error codes that package zk has no error for.
const (
	codeConnectionLoss   = -4
	codeOperationTimeout = -7
	codeRequestTimeout   = -122
	codeLoginRequired    = -124
	codeQuotaExceeded    = -125
	codeThrottled        = -127
	codeReplyTooLarge    = 1 // a socket's own; those of servers are negative
)

// unnamedCode returns the code of a reply that package zk has no error for, or 0.
func unnamedCode(err error) (code int) {
	for ; err != nil && code == 0; err = errors.Unwrap(err) {
		_, _ = fmt.Sscanf(err.Error(), "unknown error: %d", &code) // any other text leaves it 0
	}
	return code
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// connectionLost reports that a request got no verdict, and is worth repeating.
func connectionLost(err error) bool {
	switch unnamedCode(err) {
	case codeConnectionLoss, codeOperationTimeout, codeRequestTimeout:
		return true
	}
	return isAny(err, zk.ErrConnectionClosed, zk.ErrNoServer, zk.ErrClosing, zk.ErrSessionExpired, zk.ErrSessionMoved)
}

// refused reports that err is a server's verdict on a request.
func refused(err error) bool {
	if unnamedCode(err) != 0 {
		return !connectionLost(err)
	}
	return isAny(err, zk.ErrNoNode, zk.ErrNodeExists, zk.ErrNotEmpty, zk.ErrNoAuth, zk.ErrAuthFailed, zk.ErrInvalidACL,
		zk.ErrNoChildrenForEphemerals, zk.ErrBadArguments, zk.ErrBadVersion, zk.ErrAPIError)
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// explain returns err as callers get it: with a code, an outcome and the likely fix.
func (e ensemble) explain(err error) error {
	code, hint := dispatch.Unavailable, ""
	switch unnamed := unnamedCode(err); {
	case err == nil:
		return nil
	case errors.Is(err, zk.ErrNoAuth):
		code, hint = dispatch.Denied, "; an ACL under "+e.root+" forbids this, so check Config.User and Password"
	case errors.Is(err, zk.ErrAuthFailed):
		code = dispatch.Unauthenticated
	case errors.Is(err, zk.ErrInvalidACL):
		code, hint = dispatch.Invalid, "; check Config.ACL"
	case unnamed == codeLoginRequired:
		code, hint = dispatch.Unauthenticated, "; the ensemble requires a login, so set Config.User and Password, and let it accept the digest scheme"
	case unnamed == codeQuotaExceeded:
		code, hint = dispatch.Denied, "; a quota on "+e.root+", or on a node above or below it, is used up"
	case unnamed == codeThrottled:
		code, hint = dispatch.Overloaded, "; the server is overloaded, and has dropped the request"
	case unnamed == codeReplyTooLarge:
		return dispatch.Errorf(dispatch.TooLarge, dispatch.Failed,
			"%v: a reply is over the limit of %d MiB; a node under %s has too many children", e, maxReply>>20, e.root)
	}
	outcome := dispatch.Unknown
	if refused(err) {
		outcome = dispatch.Failed
	}
	return dispatch.Errorf(code, outcome, "%v: %w%s", e, err, hint)
}
