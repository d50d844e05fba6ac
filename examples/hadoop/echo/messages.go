package echo

import "github.com/stagecoach/stagecoach/examples/hadoop/fields"

const outerClass = "org.apache.hadoop.ipc.proto.GenericRefreshProtocolProtos$"

// Request is the identifier of a GenericRefreshRequestProto.
type Request string

// JavaClass is for the meta protocol, which knows a method by its classes.
func (Request) JavaClass() string { return outerClass + "GenericRefreshRequestProto" }

// Append implements fields.Writer.
func (r Request) Append(buf []byte) []byte { return fields.AppendString(buf, 1, string(r)) }

// Set implements fields.Reader.
func (r *Request) Set(f fields.Field) error {
	if f.Num == 1 {
		*r = Request(f.Bytes)
	}
	return nil
}

// Response is the user message of the one response in a collection.
type Response string

// JavaClass is for the meta protocol.
func (Response) JavaClass() string { return outerClass + "GenericRefreshResponseCollectionProto" }

// Append implements fields.Writer.
func (r Response) Append(buf []byte) []byte {
	return fields.AppendString(buf, 1, string(fields.AppendString(nil, 2, string(r))))
}

// Set implements fields.Reader.
func (r *Response) Set(response fields.Field) error {
	if response.Num != 1 {
		return nil
	}
	return fields.Read(response.Bytes, func(f fields.Field) error {
		if f.Num == 2 {
			*r = Response(f.Bytes)
		}
		return nil
	})
}
