package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// Magic starts each direction of a native connection, and Version follows it.
const (
	Magic   = "STGC"
	Version = 1
)

// ErrForeign means that the peer does not speak this version of the native format.
var ErrForeign = errors.New("codec: the peer speaks another protocol")

// AppendHello appends the bytes that open one direction of a native connection.
func AppendHello(buf []byte, h Hello) []byte {
	buf = append(append(buf, Magic...), Version)
	start := len(buf)
	buf = append(buf, 0, 0, 0, 0, byte(hello), 0, 0)
	buf = appendText(buf, tagClient, h.Client)
	buf = appendText(buf, tagToken, h.Token)
	buf = appendText(buf, tagClaim, h.Claim)
	buf = appendNumber(buf, tagMaxBody, uint64(h.MaxBody))
	buf = appendNumber(buf, tagConnection, h.Connection)
	buf = appendNumber(buf, tagCount, uint64(h.Calls))
	buf = appendNumber(buf, tagBytes, uint64(h.Bytes))
	buf = appendNumber(buf, tagOverdraft, uint64(h.Overdraft))
	buf = append(appendFault(buf, h.Fault), tagEnd)
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-4))
	return buf
}

// ReadHello reads what AppendHello wrote, and not a byte more.
func ReadHello(r io.Reader) (h Hello, err error) {
	var head [len(Magic) + 1]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return h, err
	}
	magic, version := head[:len(Magic)], head[len(Magic)]
	if string(magic) != Magic {
		return h, fmt.Errorf("%w: it opened with %q where Stagecoach opens with %q; check the address and port", ErrForeign, magic, Magic)
	}
	if version != Version {
		return h, fmt.Errorf("%w: version %d of Stagecoach's format met version %d; upgrade the older side", ErrForeign, version, Version)
	}
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return h, err
	}
	if size > MaxHeader {
		return h, fmt.Errorf("%w: its hello has %d bytes, over the limit of %d", ErrForeign, size, MaxHeader)
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err != nil {
		return h, err
	}
	if len(data) < int(size) { // a broken connection, and no sign of another protocol
		return h, io.ErrUnexpectedEOF
	}
	h, err = decodeHello(data)
	if err != nil {
		return Hello{}, fmt.Errorf("%w: %w", ErrForeign, err)
	}
	return h, nil
}

func decodeHello(data []byte) (h Hello, err error) {
	c := cursor{rest: data}
	if Kind(c.byte()) != hello {
		return h, errors.New("its first frame is not a hello")
	}
	c.byte()
	c.number(math.MaxUint64)
	for tag := c.byte(); tag != tagEnd; tag = c.byte() {
		switch tag {
		case tagClient:
			h.Client = c.text()
		case tagToken:
			h.Token = c.text()
		case tagClaim:
			h.Claim = c.text()
		case tagMaxBody:
			h.MaxBody = int(c.number(math.MaxInt32))
		case tagConnection:
			h.Connection = c.number(math.MaxUint64)
		case tagCount:
			h.Calls = int(c.number(math.MaxInt32))
		case tagBytes:
			h.Bytes = int(c.number(math.MaxInt32))
		case tagOverdraft:
			h.Overdraft = int(c.number(math.MaxInt32))
		case tagFault:
			h.Fault = c.fault()
		default:
			c.skip(tag)
		}
	}
	return h, c.err
}
