package hadoop

import (
	"bytes"
	"cmp"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Exceptions that mean something to clients. Any other class is a dispatch.Kind too.
const (
	// ErrStandby sends the client to another server, and ErrRetriable has it try this
	// one again. A handler that returns either promises that it has done nothing.
	ErrStandby   = dispatch.Kind(ipc + "StandbyException")
	ErrRetriable = dispatch.Kind(ipc + "RetriableException")

	ErrAccessControl = dispatch.Kind("org.apache.hadoop.security.AccessControlException")
)

const (
	ipc             = "org.apache.hadoop.ipc."
	ioException     = "java.io.IOException"
	serverException = ipc + "RpcServerException"
	versionMismatch = ipc + "RPC$VersionMismatch"

	authorizationException = "org.apache.hadoop.security.authorize.AuthorizationException"

	unknownProtocol = "Unknown protocol: " // how the Writable engine's message starts
)

// The values of RpcErrorCodeProto.
const (
	errorApplication  = 1
	errorNoMethod     = 2
	errorNoProtocol   = 3
	errorServer       = 4
	errorSerializing  = 5
	errorVersion      = 6
	fatalHeader       = 12
	fatalRequest      = 13
	fatalVersion      = 14
	fatalUnauthorized = 15
)

var (
	byClass = map[string]javarpc.Meaning{
		string(ErrStandby):                     javarpc.NotRun(dispatch.Unavailable),
		ipc + "ObserverRetryOnActiveException": javarpc.NotRun(dispatch.Unavailable),
		string(ErrRetriable):                   javarpc.NotRun(dispatch.Unavailable),
		string(ErrAccessControl):               {Code: dispatch.Denied, Outcome: dispatch.Failed},
	}
	byDetail = map[uint64]javarpc.Meaning{
		0:                 javarpc.Failure, // the header was cut short
		errorApplication:  javarpc.Failure,
		errorNoMethod:     javarpc.NotRun(dispatch.UnknownMethod),
		errorNoProtocol:   javarpc.NotRun(dispatch.UnknownService),
		errorSerializing:  {Code: dispatch.Internal, Outcome: dispatch.Failed},
		errorVersion:      javarpc.NotRun(dispatch.UnknownVersion),
		fatalHeader:       {Code: dispatch.Invalid},
		fatalRequest:      javarpc.NotRun(dispatch.Invalid),
		fatalVersion:      javarpc.NotRun(dispatch.Invalid),
		fatalUnauthorized: javarpc.NotRun(dispatch.Denied),
	}
)

// exception is the error in a reply's header.
type exception struct {
	detail         uint64
	class, message string
}

// fault is what a client makes of an error.
func (h *replyHeader) fault() *codec.Fault {
	class := string(h.class)
	m, known := byClass[class]
	switch {
	case h.detail == errorServer && class == string(ErrRetriable):
		m = javarpc.NotRun(dispatch.Overloaded)
	case h.detail == errorServer && bytes.HasPrefix(h.message, []byte(unknownProtocol)):
		m = javarpc.NotRun(dispatch.UnknownService)
	case h.detail == fatalUnauthorized && h.status == statusFatal && m.Code != dispatch.Unavailable:
		m = javarpc.NotRun(dispatch.Unauthenticated)
	case !known || h.detail == fatalUnauthorized && m.Code == dispatch.Denied:
		m = cmp.Or(byDetail[h.detail], javarpc.Meaning{Code: dispatch.Internal})
	}
	return m.Fault(class, h.message)
}

// exceptionOf is what a server makes of an error: what Java's would have sent.
func exceptionOf(f *codec.Fault, isWritable bool) exception {
	m := javarpc.MeaningOf(f)
	if class := javarpc.Class(f, byClass); class != "" && m.Outcome != dispatch.Unknown {
		return exception{errorApplication, class, javarpc.Text(class, f.Message)}
	}
	e := exception{errorServer, serverException, f.Message} // which promises nothing
	switch {
	case m.Outcome == dispatch.Unknown:
	case m.Outcome == dispatch.Failed && m.Code == dispatch.Denied:
		e.detail, e.class = errorApplication, string(ErrAccessControl)
	case m.Outcome == dispatch.Failed, m.Code == dispatch.Application, m.Code == dispatch.UnknownMethod && isWritable:
		e.detail, e.class = errorApplication, ioException
	case m.Code == dispatch.UnknownMethod:
		e.detail, e.class = errorNoMethod, ipc+"RpcNoSuchMethodException"
	case m.Code == dispatch.UnknownService && isWritable:
		e.message = unknownProtocol + e.message
	case m.Code == dispatch.UnknownService:
		e.detail, e.class = errorNoProtocol, ipc+"RpcNoSuchProtocolException"
	case m.Code == dispatch.UnknownVersion:
		e.detail, e.class = errorVersion, versionMismatch
	case m.Code == dispatch.Overloaded:
		e.class = string(ErrRetriable)
	case m.Code == dispatch.Unavailable:
		e.detail, e.class = errorApplication, string(ErrStandby)
	case m.Code == dispatch.Denied, m.Code == dispatch.Unauthenticated:
		e.detail, e.class = fatalUnauthorized, string(ErrAccessControl)
	case m.Code == dispatch.Invalid, m.Code == dispatch.TooLarge:
		e.detail = fatalRequest
	}
	return e
}
