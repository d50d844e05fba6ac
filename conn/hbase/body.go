package hbase

import (
	"encoding/binary"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
)

// Requests and replies end alike: the length of a message, the message, and a cell
// block whose length is in the header. Codec's bodies are all of that, and plain
// protobuf bodies only the message.

// blockSize returns the length of the cell block in f's body.
func blockSize(f *codec.Frame) int {
	if f.Route.Codec != cellsName {
		return 0
	}
	_, block, _ := javarpc.Delimited(f.Body) // Codec wrote it
	return len(block)
}

// endFrame completes a header that has begun at start, and its frame. meta is the
// number of the header's CellBlockMeta.
func endFrame(buf []byte, start int, meta byte, f *codec.Frame) (out, body []byte) {
	if size := blockSize(f); size > 0 {
		var room [1 + binary.MaxVarintLen64]byte
		buf = javarpc.AppendBytes(buf, meta, javarpc.AppendInt(room[:0], 1, uint64(size)))
	}
	buf = javarpc.Delimit(buf, start)
	if f.Route.Codec != cellsName {
		buf = binary.AppendUvarint(buf, uint64(len(f.Body)))
	}
	return javarpc.End(buf, start, f.Body), f.Body
}

// bodyStart returns where the body starts in a frame of size bytes, of which rest
// is what data has after the header.
func bodyStart(data, rest []byte, size int, block uint32, isProtobuf bool) (int, error) {
	header := len(data) - len(rest)
	prefix, err := javarpc.BodyPrefix(rest, max(size-header-int(min(block, 1<<30)), 0))
	if isProtobuf {
		header += prefix
	}
	return header, err
}
