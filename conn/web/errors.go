package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/jsonbody"
)

const outcomeHeader = "Stagecoach-Outcome"

var grpcCodes = map[dispatch.Code]connect.Code{
	dispatch.Canceled:           connect.CodeCanceled,
	dispatch.DeadlineExceeded:   connect.CodeDeadlineExceeded,
	dispatch.Invalid:            connect.CodeInvalidArgument,
	dispatch.UnknownService:     connect.CodeUnimplemented,
	dispatch.UnknownMethod:      connect.CodeUnimplemented,
	dispatch.UnknownVersion:     connect.CodeUnimplemented,
	dispatch.TooLarge:           connect.CodeResourceExhausted,
	dispatch.Overloaded:         connect.CodeResourceExhausted,
	dispatch.Unavailable:        connect.CodeUnavailable,
	dispatch.Unauthenticated:    connect.CodeUnauthenticated,
	dispatch.Denied:             connect.CodePermissionDenied,
	dispatch.Internal:           connect.CodeInternal,
	dispatch.NotFound:           connect.CodeNotFound,
	dispatch.AlreadyExists:      connect.CodeAlreadyExists,
	dispatch.FailedPrecondition: connect.CodeFailedPrecondition,
	dispatch.Aborted:            connect.CodeAborted,
	dispatch.OutOfRange:         connect.CodeOutOfRange,
	dispatch.Unimplemented:      connect.CodeUnimplemented,
	dispatch.ResourceExhausted:  connect.CodeResourceExhausted,
	dispatch.DataLoss:           connect.CodeDataLoss,
}

var outcomes = map[dispatch.Outcome]string{dispatch.NotRun: "not-run", dispatch.Failed: "failed", dispatch.Unknown: "unknown"}

// Some gRPC clients drop a status that takes over 8 KiB, code and all. These keep it within that.
const (
	maxStatusMessage = 1000
	maxStatusFields  = 2 << 10
)

func invalid(format string, args ...any) *dispatch.Error {
	return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, format, args...)
}

// errorFor returns err as the caller is to get it, or nil.
func (c *call) errorFor(err *dispatch.Error) error {
	if err == nil {
		return nil
	}
	message, fields := err.Message, fieldsOf(err)
	info := &errdetails.ErrorInfo{
		Domain: "stagecoach", Reason: validText(cmp.Or(err.Kind, err.Code.Error())),
		Metadata: map[string]string{"code": err.Code.Error(), "outcome": outcomes[err.Outcome]},
	}
	if c.format.enveloped && len(message) > maxStatusMessage {
		message = message[:maxStatusMessage] + "…"
	}
	switch {
	case c.format.enveloped && len(fields) > maxStatusFields:
		info.Metadata["fieldsOmitted"] = strconv.Itoa(len(fields)) + " bytes"
	case fields != "":
		info.Metadata["fields"] = fields
	}

	out := connect.NewError(cmp.Or(grpcCodes[err.Code], connect.CodeUnknown), errors.New(validText(message)))
	out.Meta().Set(outcomeHeader, outcomes[err.Outcome])
	addDetail(out, info)
	if err.Code == dispatch.Unauthenticated {
		out.Meta().Set("Www-Authenticate", "Bearer")
	}
	if pause := err.RetryAfter; pause > 0 {
		addDetail(out, &errdetails.RetryInfo{RetryDelay: durationpb.New(pause)})
		out.Meta().Set("Retry-After", roundUp(pause, time.Second))
		out.Meta().Set("Grpc-Retry-Pushback-Ms", roundUp(pause, time.Millisecond))
	}
	return out
}

func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func roundUp(d, unit time.Duration) string { return strconv.FormatInt(int64((d-1)/unit+1), 10) }

func addDetail(to *connect.Error, m proto.Message) {
	if detail, err := connect.NewErrorDetail(m); err == nil {
		to.AddDetail(detail)
	}
}

// anyValue converts CBOR whose type is not known.
var anyValue, _ = jsonbody.For(inspect.Message{Codec: "cbor", Types: []inspect.Type{{Kind: inspect.Any}}}, nil)

// fieldsOf returns the fields of a declared error as JSON, or "".
func fieldsOf(err *dispatch.Error) string {
	if len(err.Detail) == 0 {
		return ""
	}
	text, _ := anyValue.Decode(err.Detail) // a handler may have passed on what a peer made up
	return string(text)
}

// writeRefusal answers a request that is not a call of any protocol.
func writeRefusal(w http.ResponseWriter, status int, code dispatch.Code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(outcomeHeader, outcomes[dispatch.NotRun])
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"code": grpcCodes[code].String(), "message": message}) // it fails only if the caller has left
}
