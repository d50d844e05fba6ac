package hadoop

import (
	"encoding/binary"
	"errors"

	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
)

// The call ids of control frames.
const (
	noID      = -1
	contextID = -3
	pingID    = -4
	saslID    = -33
)

const (
	kindWritable = 1
	kindProtobuf = 2

	statusSuccess = 0
	statusError   = 1
	statusFatal   = 2

	noRetries = -1 // the retry count of a control frame
)

// requestHeader is an RpcRequestHeaderProto. Its slices are part of what was parsed.
type requestHeader struct {
	kind    uint64
	id      int32
	client  []byte
	retries int32
	caller  []byte // an RPCCallerContextProto
}

func (h *requestHeader) parse(data []byte) (rest []byte, err error) {
	message, rest, err := javarpc.Delimited(data)
	if err != nil {
		return nil, err
	}
	var final, hasID bool
	f := javarpc.Read(message)
	for f.Next() {
		switch f.Num {
		case 1:
			h.kind = f.Int
		case 2:
			final = f.Int == 0
		case 3:
			h.id, hasID = f.Signed(), true
		case 4:
			h.client = f.Bytes
		case 5:
			h.retries = f.Signed()
		case 7:
			h.caller = f.Bytes
		}
	}
	if f.Err == nil && (!final || !hasID) {
		return nil, errors.New("a request's header lacks its call id, or the operation RPC_FINAL_PACKET")
	}
	return rest, f.Err
}

func (h *requestHeader) append(buf []byte) []byte {
	start := len(buf)
	buf = javarpc.AppendInt(buf, 1, h.kind)
	buf = javarpc.AppendInt(buf, 2, 0)
	buf = javarpc.AppendSigned(buf, 3, h.id)
	buf = javarpc.AppendBytes(buf, 4, h.client)
	buf = javarpc.AppendSigned(buf, 5, h.retries)
	if h.caller != nil {
		buf = javarpc.AppendBytes(buf, 7, h.caller)
	}
	return javarpc.Delimit(buf, start)
}

// appendControl adds a frame that is not a call. A ping has no message.
func appendControl(buf []byte, id int32, client, message []byte) []byte {
	buf, start := javarpc.Begin(buf)
	h := requestHeader{kind: kindProtobuf, id: id, client: client, retries: noRetries}
	buf = h.append(buf)
	if message != nil {
		buf = appendDelimited(buf, message)
	}
	return javarpc.End(buf, start, nil)
}

func appendDelimited(buf, message []byte) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(message))), message...)
}

// replyHeader is an RpcResponseHeaderProto. Its slices are part of what was parsed.
type replyHeader struct {
	id             int32
	status, detail uint64
	class, message []byte
}

func (h *replyHeader) parse(data []byte, size int) (rest []byte, err error) {
	f, rest, err := javarpc.ReplyHeader(data, size)
	if err != nil {
		return nil, err
	}
	var hasID, hasStatus bool
	for f.Next() {
		switch f.Num {
		case 1:
			h.id, hasID = int32(f.Int), true
		case 2:
			h.status, hasStatus = f.Int, true
		case 4:
			h.class = f.Bytes
		case 5:
			h.message = f.Bytes
		case 6:
			h.detail = f.Int
		}
	}
	if f.Err == nil && (!hasID || !hasStatus) {
		return nil, errors.New("a reply's header lacks its call id or its status")
	}
	return rest, f.Err
}

func appendReplyHeader(buf []byte, id int32, status uint64, e exception, client []byte, retries int32) []byte {
	start := len(buf)
	buf = javarpc.AppendInt(buf, 1, uint64(uint32(id)))
	buf = javarpc.AppendInt(buf, 2, status)
	buf = javarpc.AppendInt(buf, 3, version)
	if status != statusSuccess {
		buf = javarpc.AppendBytes(buf, 4, e.class)
		buf = javarpc.AppendBytes(buf, 5, e.message)
		buf = javarpc.AppendInt(buf, 6, e.detail)
	}
	buf = javarpc.AppendBytes(buf, 7, client)
	buf = javarpc.AppendSigned(buf, 8, retries)
	return javarpc.Delimit(buf, start)
}

func appendFatal(buf []byte, id int32, e exception) []byte {
	buf, start := javarpc.Begin(buf)
	return javarpc.End(appendReplyHeader(buf, id, statusFatal, e, nil, noRetries), start, nil)
}
