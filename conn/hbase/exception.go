package hbase

import (
	"cmp"
	"strings"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Exceptions that mean something to clients. Any other class is a dispatch.Kind too.
const (
	// ErrCallQueueTooBig is an overload. A handler that returns it promises that it
	// has done nothing.
	ErrCallQueueTooBig = dispatch.Kind(hbase + "CallQueueTooBigException")
	// ErrDoNotRetry is how a handler's error of no kind travels, since HBase's own
	// clients would repeat the call after any other IOException.
	ErrDoNotRetry = dispatch.Kind(hbase + "DoNotRetryIOException")
)

const (
	hbase = "org.apache.hadoop.hbase."

	notRunning   = hbase + "ipc.ServerNotRunningYetException"
	tooBig       = hbase + "exceptions.RequestTooBigException"
	timedOut     = hbase + "exceptions.TimeoutIOException"
	accessDenied = hbase + "security.AccessDeniedException"
	undecided    = hbase + "HBaseIOException"
	aborted      = hbase + "regionserver.RegionServerAbortedException"

	fatalConnection        = hbase + "ipc.FatalConnectionException"
	wrongVersion           = hbase + "ipc.WrongVersionException"
	badAuth                = hbase + "ipc.BadAuthException"
	unknownService         = hbase + "ipc.UnknownServiceException"
	unsupportedCodec       = hbase + "ipc.UnsupportedCellCodecException"
	unsupportedCompression = hbase + "ipc.UnsupportedCompressionCodecException"
	securityNotEnabled     = hbase + "ipc.SecurityNotEnabledException"

	noID = -1 // of an exception that ends the connection
)

var (
	ofCall = map[string]javarpc.Meaning{
		string(ErrCallQueueTooBig):     javarpc.NotRun(dispatch.Overloaded),
		hbase + "CallDroppedException": javarpc.NotRun(dispatch.Overloaded),
		notRunning:                     javarpc.NotRun(dispatch.Unavailable),
		aborted:                        javarpc.NotRun(dispatch.Unavailable),
		tooBig:                         javarpc.NotRun(dispatch.TooLarge),
		unknownService:                 javarpc.NotRun(dispatch.UnknownService),
		accessDenied:                   {Code: dispatch.Denied, Outcome: dispatch.Failed},
		timedOut:                       {Code: dispatch.DeadlineExceeded},
		undecided:                      {Code: dispatch.Internal},
	}
	ofConnection = map[string]javarpc.Meaning{
		wrongVersion:           javarpc.NotRun(dispatch.Invalid),
		unsupportedCodec:       javarpc.NotRun(dispatch.Invalid),
		unsupportedCompression: javarpc.NotRun(dispatch.Invalid),
		unknownService:         javarpc.NotRun(dispatch.UnknownService),
		badAuth:                javarpc.NotRun(dispatch.Unauthenticated),
		accessDenied:           javarpc.NotRun(dispatch.Unauthenticated),
		notRunning:             javarpc.NotRun(dispatch.Unavailable),
	}
	// Any other refusal during SASL is Unauthenticated.
	ofSASL = map[string]javarpc.Meaning{
		notRunning:                                 javarpc.NotRun(dispatch.Unavailable),
		"org.apache.hadoop.ipc.StandbyException":   javarpc.NotRun(dispatch.Unavailable),
		"org.apache.hadoop.ipc.RetriableException": javarpc.NotRun(dispatch.Unavailable),
	}
)

// faultOf is what a client makes of an ExceptionResponse.
func (s clientSession) faultOf(exception javarpc.Fields, id int32) *codec.Fault {
	class, text := string(exception.Find(1).Bytes), exception.Find(2).Bytes
	if id != noID {
		return cmp.Or(ofCall[class], javarpc.Failure).Fault(class, text)
	}
	f := cmp.Or(ofConnection[class], javarpc.Meaning{Code: dispatch.Invalid}).Fault(class, text)
	if dispatch.Code(f.Code) == dispatch.Unauthenticated && s.simple {
		f.Message += "; this client has only SIMPLE authentication; set Wire.Security for Kerberos or tokens"
	}
	return f
}

// exception is an ExceptionResponse.
type exception struct {
	class, message string
	final          bool // do_not_retry
}

// exceptionOf is what a server makes of an error.
func exceptionOf(f *codec.Fault) exception {
	e := exception{string(ErrDoNotRetry), f.Message, true}
	switch m, class := javarpc.MeaningOf(f), javarpc.Class(f, ofCall); {
	case class != "" && m.Outcome != dispatch.Unknown:
		e.class, e.final = class, class == e.class
	case m.Code == dispatch.DeadlineExceeded:
		e.class = timedOut
	case m.Outcome == dispatch.Unknown:
		e.class = undecided
	case m.Code == dispatch.Denied, m.Code == dispatch.Unauthenticated:
		e.class = accessDenied
	case m == javarpc.NotRun(dispatch.Overloaded):
		e.class, e.final = string(ErrCallQueueTooBig), false
	case m == javarpc.NotRun(dispatch.Unavailable):
		e.class, e.final = notRunning, false
	case m == javarpc.NotRun(dispatch.TooLarge):
		e.class = tooBig
	case m == javarpc.NotRun(dispatch.UnknownService): // it was removed after the connection opened
		e.class = unknownService
	}
	return e
}

func appendException(buf []byte, id int32, e exception) []byte {
	if !strings.HasPrefix(e.message, e.class) { // as a stack trace does
		e.message = e.class + ": " + e.message
	}
	return appendVerbatim(buf, id, e)
}

// appendVerbatim sends the message as it is.
func appendVerbatim(buf []byte, id int32, e exception) []byte {
	response := javarpc.AppendBytes(javarpc.AppendBytes(nil, 1, e.class), 2, e.message)
	if e.final {
		response = javarpc.AppendInt(response, 5, 1)
	}
	if ofCall[e.class].Code == dispatch.Overloaded {
		response = javarpc.AppendInt(response, 6, 1)
	}
	buf, start := javarpc.Begin(buf)
	buf = javarpc.AppendBytes(javarpc.AppendInt(buf, 1, uint64(uint32(id))), 2, response)
	return javarpc.End(javarpc.Delimit(buf, start), start, nil)
}
