// Package hadoop is Hadoop's IPC, version 9, as a conn.Wire: an unchanged Java
// client can call a service, and a Go program can call a NameNode.
//
// A protocol's codec picks the engine: protobuf.Codec or writable.Codec. A Java
// exception is an error of the dispatch.Kind that its class names.
package hadoop

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// These headers are Hadoop's caller context, for dispatch.WithHeader and Info.Headers.
const (
	CallerContext   = "hadoop-caller-context"
	CallerSignature = "hadoop-caller-signature"
)

const (
	magic   = "hrpc"
	version = 9
	idSize  = 16 // of a client id
)

// Wire is the format. The zero value works for both sides.
type Wire struct {
	// User is the name that a client claims; by default, that of the process's user.
	// A server finds it in Peer.Claim, and has no proof of it.
	User string
	// Protocol is the one that a client names when it connects. Calls can go to any,
	// but a server checks its access lists against this one, and VersionedProtocol
	// is about this one.
	Protocol string
	// Interfaces gives a server the Java interface of each protocol whose name is not
	// that of its interface. The meta protocol asks by interface.
	Interfaces map[string]string
}

// Check implements conn.Wire.
func (Wire) Check() error { return nil }

// Confidential implements conn.Wire.
func (Wire) Confidential() bool { return false }

// Matches implements conn.Wire.
func (Wire) Matches(first []byte) bool { return string(first) == magic }

// Accept implements conn.Wire.
func (w Wire) Accept(rw *wire.Handshake, offered *bridge.Table, admit func(codec.Hello) codec.Hello) (wire.Session, error) {
	var preamble [7]byte // magic, version, service class, authentication
	if _, err := io.ReadFull(rw, preamble[:]); err != nil {
		return nil, err
	}
	if preamble[4] != version {
		return nil, refuseVersion(rw, preamble[4])
	}
	if err := acceptAuth(rw, preamble[6]); err != nil {
		return nil, err
	}
	h, message, err := readControl(rw, contextID)
	if err != nil {
		return nil, err
	}
	user, protocol, err := parseContext(message)
	if len(h.client) > idSize {
		err = fmt.Errorf("the client id has %d bytes, not %d", len(h.client), idSize)
	}
	if err != nil {
		return nil, refuse(rw, contextID, exception{fatalRequest, serverException, err.Error()})
	}
	if ours := admit(codec.Hello{Client: clientOf(user, h.client), Claim: user}); ours.Fault != nil {
		_ = refuse(rw, contextID, exception{fatalUnauthorized, string(ErrAccessControl), ours.Fault.Message})
		return nil, bridge.FromFault(ours.Fault)
	}
	return newServerSession(h.client, meta{offered, w.Interfaces, protocol}), nil
}

// clientOf names a caller to the retry cache. A Java process has one client id for
// all the users that it acts for, and one of them must not get another's result.
func clientOf(user string, id []byte) string {
	if len(id) == 0 {
		return ""
	}
	name := sha256.Sum256([]byte(user))
	return string(name[:]) + string(id)
}

// readControl reads the frame that the handshake needs next, and refuses any other.
func readControl(rw io.ReadWriter, id int32) (h requestHeader, message []byte, err error) {
	frame, err := javarpc.ReadFrame(rw)
	if _, oversized := errors.AsType[javarpc.Oversized](err); err != nil && !oversized {
		return h, nil, err
	}
	if err == nil {
		frame, err = h.parse(frame)
	}
	if err == nil && h.id != id {
		err = errors.New("the connection context is not established")
	}
	if err == nil {
		message, _, err = javarpc.Delimited(frame)
	}
	if err != nil {
		return h, nil, refuse(rw, noID, exception{fatalHeader, serverException, err.Error()})
	}
	return h, message, nil
}

// refuse ends a handshake, and returns what it has told the peer.
func refuse(w io.Writer, id int32, e exception) error {
	_, _ = w.Write(appendFatal(nil, id, e)) // the connection ends either way
	return errors.New(e.message)
}

func refuseVersion(w io.Writer, theirs byte) error {
	e := exception{fatalVersion, versionMismatch, fmt.Sprintf("Server IPC version %d cannot communicate with client version %d", version, theirs)}
	if theirs > version {
		return refuse(w, noID, e)
	}
	var o writable.Output // in the layout of those versions
	o.Int32(noID)
	o.Int32(-1)
	for _, s := range []string{e.class, e.message} {
		o.Int32(int32(len(s)))
		o.Bytes([]byte(s))
	}
	_, _ = w.Write(o.Buf) // the connection ends either way
	return errors.New(e.message)
}

// Connect implements conn.Wire.
func (w Wire) Connect(rw *wire.Handshake, hello codec.Hello) (wire.Session, codec.Hello, error) {
	user, err := javarpc.User(w.User, hello)
	if err != nil {
		return nil, codec.Hello{}, err
	}
	last, err := connectAuth(rw)
	if size, ok := errors.AsType[javarpc.Oversized](err); ok && size == math.MaxUint32 {
		err = javarpc.Refuse("the server speaks a version of Hadoop IPC other than %d", version)
	} else if ok {
		err = javarpc.Refuse("the server does not speak Hadoop IPC; is this its HTTP port?")
	}
	if err != nil {
		return nil, codec.Hello{}, err
	}
	id := sha256.Sum256([]byte(hello.Client))
	s := &clientSession{client: id[:idSize]}
	_, err = rw.Write(appendControl(last, contextID, s.client, appendContext(nil, user, w.Protocol)))
	return s, codec.Hello{}, err
}

// parseContext reads an IpcConnectionContextProto.
func parseContext(message []byte) (user, protocol string, err error) {
	f := javarpc.Read(message)
	for f.Next() {
		switch f.Num {
		case 2:
			user = string(f.Nested().Find(1).Bytes)
		case 3:
			protocol = string(f.Bytes)
		}
	}
	return user, protocol, f.Err
}

func appendContext(buf []byte, user, protocol string) []byte {
	buf = javarpc.AppendBytes(buf, 2, javarpc.AppendBytes(nil, 1, user))
	if protocol != "" {
		buf = javarpc.AppendBytes(buf, 3, protocol)
	}
	return buf
}
